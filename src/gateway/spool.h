/* A queue of bytes that starts in memory and goes on in an unlinked file. All zeros is an empty spool. */
#pragma once

#include "http/buffer.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

/* Shared by all spools of one kind, on any thread. */
struct spool_limits {
    const char *directory;
    uint64_t memory_bytes;   /* for each */
    uint64_t max_held_bytes; /* in memory, for all together; past it, each may still hold a little */
    _Atomic uint64_t held_bytes;
    _Atomic uint64_t max_file_bytes; /* for all together */
    _Atomic uint64_t file_bytes;
    _Atomic uint64_t files;
};

struct spool {
    struct buffer memory; /* older than anything in the file */
    struct spool_limits *limits;
    size_t reserved;
    bool has_file;
    int file;
    uint64_t file_start;
    uint64_t file_end;
};

/* Whether `length` bytes of one body may wait in memory. Whoever keeps them outside a spool adds to `held_bytes`. */
bool spool_may_hold(const struct spool_limits *limits, uint64_t length);

/* Tries to give an empty spool memory for `length` bytes, whatever `limits` allow each. */
void spool_reserve(struct spool *spool, struct spool_limits *limits, size_t length);

/* Takes all or nothing. Returns 0, -ENOBUFS at the limit, or the system's error. */
int spool_append(struct spool *spool, struct spool_limits *limits, struct span bytes);

/* The oldest bytes, at most `room` of them. They stay where they are in memory, or are read into `scratch`. */
int spool_peek(const struct spool *spool, char *scratch, size_t room, struct span *bytes);

/* No more than was peeked. */
void spool_consume(struct spool *spool, size_t length);

/* Moves exactly `length` bytes out. */
int spool_read(struct spool *spool, char *out, size_t length);

void spool_clear(struct spool *spool);

static inline uint64_t spool_length(const struct spool *spool)
{
    return buffer_length(&spool->memory) + spool->file_end - spool->file_start;
}
