#include "gateway/content.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct content *content_create(size_t size)
{
    struct content *content = malloc(sizeof(*content) + size);
    if (content == NULL)
        return NULL;
    *content = (struct content){.references = 1, .size = size, .is_in_memory = true, .descriptor = -1};
    for (size_t i = 0; i < CODING_COUNT; i++)
        list_init(&content->copies[i].waiting);
    return content;
}

struct content *content_of_file(int descriptor, uint64_t size)
{
    struct content *content = content_create(0);
    if (content == NULL) {
        close(descriptor);
        return NULL;
    }
    content->is_in_memory = false;
    content->descriptor = descriptor;
    content->size = size;
    return content;
}

static void close_file(struct content *content)
{
    if (content->descriptor >= 0)
        close(content->descriptor);
    content->descriptor = -1;
}

void content_release(struct content *content)
{
    if (content == NULL || --content->references > 0)
        return;
    for (size_t i = 0; i < CODING_COUNT; i++)
        content_release(content->copies[i].content);
    close_file(content);
    free(content);
}

void content_begin_reading(struct content *content)
{
    content->references++;
    content->readers++;
}

void content_end_reading(struct content *content)
{
    if (--content->readers == 0 && !content->is_in_memory)
        close_file(content);
    content_release(content);
}

void content_reopen(struct content *content, int descriptor)
{
    if (content->is_in_memory || content->descriptor >= 0)
        close(descriptor);
    else
        content->descriptor = descriptor;
}

int content_read(const struct content *content, char *out, uint64_t offset, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = pread(content->descriptor, out + done, length - done, (off_t)(offset + done));
        if (count <= 0)
            return count < 0 ? -errno : -ENODATA;
        done += (size_t)count;
    }
    return 0;
}

size_t content_weight(const struct content *content)
{
    size_t weight = sizeof(*content) + (content->is_in_memory ? content->size : 0);
    for (size_t i = 0; i < CODING_COUNT; i++) {
        const struct content_copy *copy = &content->copies[i];
        if (copy->progress == CONTENT_COMPRESSING)
            weight += content->size;
        else if (copy->content != NULL)
            weight += sizeof(*content) + copy->content->size;
    }
    return weight;
}
