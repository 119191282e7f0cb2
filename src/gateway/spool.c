#include "gateway/spool.h"

#include "base/pages.h"
#include "http/syntax.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ALWAYS_HELD_BYTES ((size_t)64 * 1024)

/* Not O_TMPFILE, which some of the file systems that containers run on lack. */
static int open_file(struct spool *spool)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s/yoke-spool-XXXXXX", spool->limits->directory) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    spool->file = mkostemp(path, O_CLOEXEC);
    if (spool->file < 0)
        return -errno;
    unlink(path);
    atomic_fetch_add(&spool->limits->files, 1);
    spool->has_file = true;
    return 0;
}

static void close_file(struct spool *spool)
{
    if (!spool->has_file)
        return;
    close(spool->file);
    atomic_fetch_sub(&spool->limits->file_bytes, spool->file_end);
    atomic_fetch_sub(&spool->limits->files, 1);
    spool->has_file = false;
    spool->file_start = spool->file_end = 0;
}

static int write_file(struct spool *spool, struct span bytes)
{
    int error = spool->has_file ? 0 : open_file(spool);
    for (size_t done = 0; error == 0 && done < bytes.length;) {
        ssize_t count = pwrite(spool->file, bytes.data + done, bytes.length - done, (off_t)(spool->file_end + done));
        if (count < 0)
            error = -errno;
        done += (size_t)count;
    }
    return error;
}

bool spool_may_hold(const struct spool_limits *limits, uint64_t length)
{
    return length <= ALWAYS_HELD_BYTES || atomic_load(&limits->held_bytes) + length <= limits->max_held_bytes;
}

static void count_memory(struct spool *spool, size_t former_capacity)
{
    if (spool->memory.capacity != former_capacity)
        atomic_fetch_add(&spool->limits->held_bytes, (uint64_t)spool->memory.capacity - former_capacity);
}

void spool_reserve(struct spool *spool, struct spool_limits *limits, size_t length)
{
    char *data = pages_allocate(length);
    if (data == NULL)
        return;
    *spool = (struct spool){.memory = {.data = data, .capacity = length}, .limits = limits, .reserved = length};
    count_memory(spool, 0);
}

int spool_append(struct spool *spool, struct spool_limits *limits, struct span bytes)
{
    spool->limits = limits;
    if (bytes.length == 0)
        return 0;
    size_t length = buffer_length(&spool->memory) + bytes.length;
    bool has_room = length <= spool->reserved;
    if (!spool->has_file && (has_room || (length <= limits->memory_bytes && spool_may_hold(limits, length)))) {
        size_t capacity = spool->memory.capacity;
        int error = buffer_append(&spool->memory, bytes);
        count_memory(spool, capacity);
        return error;
    }

    bool fits = atomic_fetch_add(&limits->file_bytes, bytes.length) + bytes.length <= limits->max_file_bytes;
    int error = fits ? write_file(spool, bytes) : -ENOBUFS;
    if (error < 0)
        atomic_fetch_sub(&limits->file_bytes, bytes.length);
    else
        spool->file_end += bytes.length;
    if (spool->file_end == 0)
        close_file(spool);
    return error;
}

int spool_peek(const struct spool *spool, char *scratch, size_t room, struct span *bytes)
{
    if (buffer_length(&spool->memory) > 0 || !spool->has_file) {
        *bytes = buffer_bytes(&spool->memory);
        *bytes = span_before(*bytes, bytes->length < room ? bytes->length : room);
        return 0;
    }
    uint64_t left = spool->file_end - spool->file_start;
    ssize_t count = pread(spool->file, scratch, left < room ? left : room, (off_t)spool->file_start);
    *bytes = (struct span){scratch, count > 0 ? (size_t)count : 0};
    return count > 0 ? 0 : count < 0 ? -errno : -EIO;
}

void spool_consume(struct spool *spool, size_t length)
{
    if (buffer_length(&spool->memory) > 0) {
        size_t capacity = spool->memory.capacity;
        buffer_consume(&spool->memory, length);
        count_memory(spool, capacity);
        return;
    }
    spool->file_start += length;
    if (spool->file_start == spool->file_end)
        close_file(spool);
}

int spool_read(struct spool *spool, char *out, size_t length)
{
    while (length > 0) {
        struct span bytes;
        int error = spool_peek(spool, out, length, &bytes);
        if (error < 0 || bytes.length == 0)
            return error < 0 ? error : -ENODATA;
        if (bytes.data != out)
            memcpy(out, bytes.data, bytes.length);
        spool_consume(spool, bytes.length);
        out += bytes.length;
        length -= bytes.length;
    }
    return 0;
}

void spool_clear(struct spool *spool)
{
    size_t capacity = spool->memory.capacity;
    if (capacity > 0)
        buffer_release(&spool->memory);
    count_memory(spool, capacity);
    spool->reserved = 0;
    close_file(spool);
}
