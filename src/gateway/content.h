/* A whole body, in memory or in a file, that any number of responses send. Only one event loop may count its uses. */
#pragma once

#include "base/list.h"
#include "gateway/coding.h"

enum content_progress {
    CONTENT_UNTRIED,
    CONTENT_COMPRESSING,
    CONTENT_TRIED,
};

struct content {
    size_t references;
    uint64_t size;
    bool is_in_memory;
    int descriptor; /* or -1 */
    size_t readers; /* the descriptor closes with the last */
    struct content_copy {
        enum content_progress progress;
        struct content *content; /* NULL unless compressing made it smaller */
        struct list waiting;
    } copies[CODING_COUNT];
    char bytes[];
};

/* Both return one reference, or NULL. The second takes the descriptor either way. */
struct content *content_create(size_t size);
struct content *content_of_file(int descriptor, uint64_t size);

/* Harmless on NULL. */
void content_release(struct content *content);

/* A reader has a reference, and keeps the descriptor open. */
void content_begin_reading(struct content *content);
void content_end_reading(struct content *content);

/* Takes another descriptor for the same file, and keeps it if it lacks one. */
void content_reopen(struct content *content, int descriptor);

/* Reads exactly `length` bytes of a file. Any thread may, on behalf of a reader. */
int content_read(const struct content *content, char *out, uint64_t offset, size_t length);

/* The memory that it takes, or will at most once its copies are made. */
size_t content_weight(const struct content *content);
