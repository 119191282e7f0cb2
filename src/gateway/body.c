/*
 * A request's body while it arrives, within the room that all bodies share. A browser may send a hundred files over one
 * HTTP/2 connection, so a connection has no fixed limit. Its surplus is only the first to be refused, while half of the
 * room is still free for others.
 */
#include "gateway/request.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>

#define MEMORY_BYTES_EACH (UINT64_C(64) * 1024)
/* A larger body of known length needs no file while all bodies' memory stays within both of these. */
#define SPARE_MEMORY_BYTES (UINT64_C(24) * 1024 * 1024)
#define SPARE_MEMORY_SHARE_OF_FILES 128
#define BODIES_BEFORE_SURPLUS 8
#define CROWDED_MEMORY_BYTES (UINT64_C(256) * 1024 * 1024)
/* Half of the descriptors that connections leave. */
#define CROWDED_DESCRIPTOR_SHARE 16

#define NO_SPACE "BODY_SPOOL_MAX_BYTES is reached"

void body_limits_init(struct gateway *gateway)
{
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    gateway->crowded_body_files = descriptors.rlim_cur / CROWDED_DESCRIPTOR_SHARE;
    gateway->body_limits = (struct spool_limits){
        .directory = gateway->config->temporary_directory,
        .memory_bytes = MEMORY_BYTES_EACH,
        .max_held_bytes = UINT64_MAX,
    };
}

/* Why `length` more bytes have no room, or NULL. */
static const char *shortage(const struct request *request, uint64_t length)
{
    const struct gateway *gateway = request->loop->gateway;
    const struct spool_limits *limits = &gateway->body_limits;
    if (spool_length(&request->body) + length <= MAX(MEMORY_BYTES_EACH, request->body.reserved))
        return request->is_body_surplus && atomic_load(&limits->held_bytes) > CROWDED_MEMORY_BYTES
                   ? "its connection sends many at once, and bodies hold too much memory"
                   : NULL;
    uint64_t wanted = atomic_load(&limits->file_bytes) + length;
    if (wanted > atomic_load(&limits->max_file_bytes))
        return NO_SPACE;
    if (!request->is_body_surplus)
        return NULL;
    if (wanted > atomic_load(&limits->max_file_bytes) / 2)
        return "its connection sends many at once, and half of BODY_SPOOL_MAX_BYTES is in use";
    if (!request->body.has_file && atomic_load(&limits->files) >= gateway->crowded_body_files)
        return "its connection sends many at once, and descriptors are short. Raise `ulimit -n`";
    return NULL;
}

static void refuse(struct request *request, const char *cause)
{
    request_warn_of_storage(request, "Cannot store a request body", cause);
    reply_error(request, 503, NULL);
}

static bool has_spare_memory(const struct spool_limits *limits, uint64_t length)
{
    uint64_t spare = MIN(SPARE_MEMORY_BYTES, atomic_load(&limits->max_file_bytes) / SPARE_MEMORY_SHARE_OF_FILES);
    return length <= spare && atomic_load(&limits->held_bytes) <= spare - length;
}

void body_expect(struct request *request, uint64_t length)
{
    request->is_body_surplus = http_stream_count_body(request->stream) > BODIES_BEFORE_SURPLUS;
    struct spool_limits *limits = &request->loop->gateway->body_limits;
    if (length > MEMORY_BYTES_EACH && has_spare_memory(limits, length))
        spool_reserve(&request->body, limits, length);
    const char *cause = shortage(request, length == HTTP_LENGTH_UNKNOWN ? 0 : length);
    if (cause != NULL)
        refuse(request, cause);
}

bool body_store(struct request *request, struct span bytes)
{
    const char *cause = bytes.length > 0 ? shortage(request, bytes.length) : NULL;
    int error = cause == NULL ? spool_append(&request->body, &request->loop->gateway->body_limits, bytes) : 0;
    if (error < 0)
        cause = error == -ENOBUFS ? NO_SPACE : strerror(-error);
    if (cause != NULL)
        refuse(request, cause);
    return cause == NULL;
}
