#include "engine/body.h"

#include "engine/engine.h"
#include "engine/hooks/functions.h"

#include <SAPI.h>
#include <ext/standard/php_fopen_wrappers.h>

#include <sys/mman.h>

#define BUFFER_BYTES ((size_t)16 * 1024 * 1024)

static zif_handler php_file_get_contents;

static WORKER_LOCAL struct {
    char *bytes;
    size_t length;
    size_t position;
    bool is_lent;
} buffer;

/* PHP only ever appends. */
static ssize_t append_bytes(php_stream *stream, const char *bytes, size_t length)
{
    if (length > BUFFER_BYTES - buffer.length)
        return -1;
    memcpy(buffer.bytes + buffer.length, bytes, length);
    buffer.position = buffer.length += length;
    return (ssize_t)length;
}

static ssize_t read_bytes(php_stream *stream, char *out, size_t room)
{
    if (buffer.position >= buffer.length) {
        stream->eof = true;
        return 0;
    }
    size_t length = MIN(room, buffer.length - buffer.position);
    memcpy(out, buffer.bytes + buffer.position, length);
    buffer.position += length;
    return (ssize_t)length;
}

/* PHP turns SEEK_CUR into SEEK_SET before it gets here. */
static int seek(php_stream *stream, zend_off_t offset, int whence, zend_off_t *position)
{
    zend_off_t target;
    if (__builtin_add_overflow(offset, whence == SEEK_END ? buffer.length : 0, &target) || target < 0)
        return -1;
    buffer.position = (size_t)target;
    *position = target;
    return 0;
}

static int describe(php_stream *stream, php_stream_statbuf *status)
{
    status->sb = (zend_stat_t){.st_size = (off_t)buffer.length};
    return 0;
}

static int flush(php_stream *stream)
{
    return 0;
}

static int give_back(php_stream *stream, int closes_handle)
{
    buffer.is_lent = false;
    return 0;
}

static const php_stream_ops buffer_ops = {.write = append_bytes,
                                          .read = read_bytes,
                                          .close = give_back,
                                          .flush = flush,
                                          .label = "TEMP",
                                          .seek = seek,
                                          .stat = describe};

void body_trim(void)
{
    if (buffer.is_lent || buffer.bytes == NULL)
        return;
    munmap(buffer.bytes, BUFFER_BYTES);
    buffer.bytes = NULL;
}

/* The stream is changed in place, since each php://input handle points to it. */
void body_lend_buffer(void)
{
    php_stream *stream = SG(request_info).request_body;
    size_t length = (size_t)SG(request_info).content_length;
    if (length < SAPI_POST_BLOCK_SIZE || length > BUFFER_BYTES || buffer.is_lent || stream == NULL ||
        !php_stream_is(stream, PHP_STREAM_IS_TEMP))
        return;
    void *bytes = buffer.bytes ?: mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return;
    buffer.bytes = bytes;
    stream->ops->close(stream, true);
    stream->ops = &buffer_ops;
    stream->abstract = NULL;
    buffer.length = buffer.position = 0;
    buffer.is_lent = true;
}

static bool asks_for_whole_body(zend_execute_data *call)
{
    const zval *path = ZEND_CALL_ARG(call, 1);
    return ZEND_CALL_NUM_ARGS(call) == 1 && Z_TYPE_P(path) == IS_STRING &&
           zend_string_equals_literal(Z_STR_P(path), "php://input") &&
           php_stream_locate_url_wrapper(Z_STRVAL_P(path), NULL, 0) == &php_stream_php_wrapper;
}

/* php://input does not tell its size, so PHP would enlarge the result once for each 8 KiB. */
static ZEND_NAMED_FUNCTION(get_contents)
{
    php_stream *body = SG(request_info).request_body;
    if (body == NULL || !SG(post_read) || !asks_for_whole_body(execute_data)) {
        php_file_get_contents(INTERNAL_FUNCTION_PARAM_PASSTHRU);
        return;
    }
    php_stream_rewind(body);
    zend_string *contents = php_stream_copy_to_mem(body, PHP_STREAM_COPY_ALL, false);
    RETURN_STR(contents != NULL ? contents : ZSTR_EMPTY_ALLOC());
}

void body_startup(void)
{
    php_file_get_contents = function_hook("file_get_contents", get_contents);
}
