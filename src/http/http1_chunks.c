#include "http/http1_chunks.h"

#include "http/syntax.h"

#include <errno.h>

/* Each names what the next byte belongs to. */
enum state {
    SIZE_START,
    SIZE,
    SEMICOLON,
    NAME_START,
    NAME,
    EQUALS,
    VALUE_START,
    VALUE,
    QUOTED,
    ESCAPED,
    VALUE_END,
    SIZE_LF,
    DATA,
    DATA_CR,
    DATA_LF,
    TRAILER_START,
    TRAILER_NAME,
    TRAILER_VALUE,
    TRAILER_LF,
    LAST_LF,
    DONE,
    INVALID,
};

/* After the size or a whole extension. */
static enum state step_between(char c)
{
    if (c == '\r')
        return SIZE_LF;
    if (c == ';')
        return NAME_START;
    return http_is_blank(c) ? SEMICOLON : INVALID;
}

static enum state step_size(struct http1_chunks *chunks, char c)
{
    int digit = http_hex_value(c);
    if (digit < 0)
        return chunks->state == SIZE ? step_between(c) : INVALID;
    if (chunks->left > INT64_MAX / 16)
        return INVALID;
    chunks->left = chunks->left * 16 + (uint64_t)digit;
    return SIZE;
}

static enum state step_extension(enum state state, char c)
{
    bool is_token = http_is_token_byte(c);
    switch (state) {
    case SEMICOLON:
        return c == '\r' ? INVALID : step_between(c);
    case NAME_START:
        return is_token ? NAME : http_is_blank(c) ? NAME_START : INVALID;
    case NAME:
        return is_token ? NAME : c == '=' ? VALUE_START : http_is_blank(c) ? EQUALS : step_between(c);
    case EQUALS:
        return c == '=' ? VALUE_START : c == ';' ? NAME_START : http_is_blank(c) ? EQUALS : INVALID;
    case VALUE_START:
        return is_token ? VALUE : c == '"' ? QUOTED : http_is_blank(c) ? VALUE_START : INVALID;
    case VALUE:
        return is_token ? VALUE : step_between(c);
    case QUOTED:
        return c == '"' ? VALUE_END : c == '\\' ? ESCAPED : http_is_text_byte(c) ? QUOTED : INVALID;
    case ESCAPED:
        return http_is_text_byte(c) ? QUOTED : INVALID;
    default:
        return step_between(c);
    }
}

static enum state step(struct http1_chunks *chunks, char c)
{
    switch (chunks->state) {
    case SIZE_START:
    case SIZE:
        return step_size(chunks, c);
    case SIZE_LF:
        return c != '\n' ? INVALID : chunks->left > 0 ? DATA : TRAILER_START;
    case DATA_CR:
        return c == '\r' ? DATA_LF : INVALID;
    case DATA_LF:
        chunks->framing_bytes = 0;
        return c == '\n' ? SIZE_START : INVALID;
    case TRAILER_START:
        return c == '\r' ? LAST_LF : http_is_token_byte(c) ? TRAILER_NAME : INVALID;
    case TRAILER_NAME:
        return c == ':' ? TRAILER_VALUE : http_is_token_byte(c) ? TRAILER_NAME : INVALID;
    case TRAILER_VALUE:
        return c == '\r' ? TRAILER_LF : http_is_text_byte(c) ? TRAILER_VALUE : INVALID;
    case TRAILER_LF:
        return c == '\n' ? TRAILER_START : INVALID;
    case LAST_LF:
        return c == '\n' ? DONE : INVALID;
    default:
        return step_extension(chunks->state, c);
    }
}

int http1_chunks_next(struct http1_chunks *chunks, struct span *input, struct span *data)
{
    *data = span_before(*input, 0);
    while (input->length > 0 && chunks->state < DONE) {
        if (chunks->state == DATA) {
            *data = span_before(*input, chunks->left < input->length ? chunks->left : input->length);
            *input = span_after(*input, data->length);
            chunks->left -= data->length;
            chunks->framing_bytes = 0;
            chunks->state = chunks->left > 0 ? DATA : DATA_CR;
            return 0;
        }
        chunks->state = ++chunks->framing_bytes > HTTP1_MAX_CHUNK_FRAMING_BYTES ? INVALID : step(chunks, *input->data);
        *input = span_after(*input, 1);
    }
    return chunks->state == INVALID ? -EPROTO : chunks->state == DONE;
}
