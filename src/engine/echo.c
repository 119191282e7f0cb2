#include "engine/echo.h"

#include "engine/guard.h"

#include <SAPI.h>

#define LARGE_BYTES ((size_t)32 * 1024)

/* The buffer that would get the bytes. PHP takes it off the stack while it flushes it. */
static php_output_handler *open_buffer(void)
{
    php_output_handler *buffer = OG(active);
    return buffer != NULL && OG(running) == NULL && (OG(flags) & PHP_OUTPUT_ACTIVATED) &&
                   OG(handlers).top == buffer->level + 1 && !(buffer->flags & PHP_OUTPUT_HANDLER_DISABLED)
               ? buffer
               : NULL;
}

static bool only_stores(const php_output_handler *buffer, size_t length)
{
    return length < buffer->buffer.size - buffer->buffer.used &&
           (buffer->size == 0 || buffer->buffer.used + length < buffer->size);
}

/* As the buffer of output_buffering does. */
static bool only_passes_on(const php_output_handler *buffer, size_t length)
{
    return buffer->level == 0 && buffer->size > 0 && length > buffer->size && !(OG(flags) & PHP_OUTPUT_IMPLICITFLUSH) &&
           !(buffer->flags & PHP_OUTPUT_HANDLER_USER) &&
           zend_string_equals_literal(buffer->name, "default output handler");
}

/* PHP counts no reference for a variable that it prints, and another request could overwrite a static or a global. */
static zend_never_inline zend_string *hold_operand(const char *bytes)
{
    const zend_execute_data *frame = EG(current_execute_data);
    if (frame == NULL || frame->func == NULL || !ZEND_USER_CODE(frame->func->type) || frame->opline->op1_type != IS_CV)
        return NULL;
    const zval *operand = ZEND_CALL_VAR(frame, frame->opline->op1.var);
    if (Z_TYPE_P(operand) == IS_REFERENCE)
        operand = Z_REFVAL_P(operand);
    return Z_TYPE_P(operand) == IS_STRING && Z_STRVAL_P(operand) == bytes ? zend_string_copy(Z_STR_P(operand)) : NULL;
}

static size_t pass_on(const php_output_handler *buffer, const char *bytes, size_t length)
{
    /* One chunk makes PHP send the headers and all that the buffer holds. */
    size_t first = buffer != NULL && length >= LARGE_BYTES && only_passes_on(buffer, length) ? buffer->size : length;
    size_t written = php_output_write(bytes, first) + length - first;
    if (first < length && !(OG(flags) & PHP_OUTPUT_DISABLED))
        sapi_module.ub_write(bytes + first, length - first);
    return written;
}

static zend_never_inline size_t hold_and_pass_on(const php_output_handler *buffer, const char *bytes, size_t length)
{
    zend_string *volatile held = hold_operand(bytes);
    if (held == NULL)
        return pass_on(buffer, bytes, length);
    volatile size_t written = 0;
    GUARD_TRY
    {
        written = pass_on(buffer, bytes, length);
    }
    GUARD_CATCH
    {
        zend_string_release(held);
        zend_bailout();
    }
    GUARD_END;
    zend_string_release(held);
    return written;
}

static size_t echo(const char *bytes, size_t length)
{
    php_output_handler *buffer = open_buffer();
    if (buffer == NULL || length == 0 || !only_stores(buffer, length))
        return hold_and_pass_on(buffer, bytes, length);
    OG(flags) |= PHP_OUTPUT_WRITTEN;
    char *end = buffer->buffer.data + buffer->buffer.used;
    buffer->buffer.used += length;
    memcpy(end, bytes, length);
    return length;
}

void echo_startup(void)
{
    if (zend_write == php_output_write)
        zend_write = echo;
}
