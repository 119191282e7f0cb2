#include "http/http1_head.h"

#include "http/syntax.h"

#include <errno.h>

/* Functions here that return `unsigned` give the status to refuse with, or 0. */

static unsigned parse_version(struct span text, struct http_request *request)
{
    if (text.length != strlen("HTTP/1.1") || memcmp(text.data, "HTTP/", strlen("HTTP/")) != 0)
        return 400;
    char major = text.data[5];
    char minor = text.data[7];
    if (major < '0' || major > '9' || text.data[6] != '.' || minor < '0' || minor > '9')
        return 400;
    if (major != '1')
        return 505;
    request->protocol = minor == '0' ? WIRE_HTTP_1_0 : WIRE_HTTP_1_1;
    return 0;
}

static unsigned parse_request_line(struct span line, struct http_request *request)
{
    size_t length = http_token_length(line);
    if (length == 0 || length == line.length || line.data[length] != ' ')
        return 400;
    request->method = span_before(line, length);
    line = span_after(line, length + 1);

    for (length = 0; length < line.length && (unsigned char)line.data[length] > ' ' && line.data[length] != 0x7f;)
        length++;
    if (length == 0 || length == line.length || line.data[length] != ' ')
        return 400;
    request->target = span_before(line, length);
    return parse_version(span_after(line, length + 1), request);
}

static unsigned parse_field(struct span line, struct http_request *request)
{
    size_t length = http_token_length(line);
    if (length == 0 || length == line.length || line.data[length] != ':')
        return 400;
    struct span value = http_trim(span_after(line, length + 1));
    if (!http_is_text(value))
        return 400;
    if (request->field_count == HTTP_MAX_FIELDS)
        return 431;
    request->fields[request->field_count++] = (struct field){span_before(line, length), value};
    return 0;
}

/* The fields that the protocol itself reads. A span without data stands for one that is absent. */
struct protocol_fields {
    struct span host;
    struct span length;
    struct span coding;
    struct span expectation;
    bool is_repeated;
    bool has_close;
    bool has_keep_alive;
};

static void note_once(struct protocol_fields *found, struct span *place, struct span value)
{
    found->is_repeated |= place->data != NULL;
    *place = value;
}

static struct protocol_fields take_protocol_fields(struct http_request *request)
{
    struct protocol_fields found = {0};
    size_t kept = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        struct field field = request->fields[i];
        if (span_equals_folded(field.name, SPAN("content-length"))) {
            note_once(&found, &found.length, field.value);
        } else if (span_equals_folded(field.name, SPAN("transfer-encoding"))) {
            note_once(&found, &found.coding, field.value);
        } else if (span_equals_folded(field.name, SPAN("expect"))) {
            note_once(&found, &found.expectation, field.value);
        } else {
            request->fields[kept++] = field;
            if (span_equals_folded(field.name, SPAN("host"))) {
                note_once(&found, &found.host, field.value);
            } else if (span_equals_folded(field.name, SPAN("connection"))) {
                found.has_close |= http_list_has(field.value, SPAN("close"));
                found.has_keep_alive |= http_list_has(field.value, SPAN("keep-alive"));
            }
        }
    }
    request->field_count = kept;
    return found;
}

static unsigned refusal_of_codings(struct span list)
{
    bool follows_chunked = false;
    bool has_unknown = false;
    for (struct span coding; http_list_next(&list, &coding);) {
        if (follows_chunked)
            return 400;
        follows_chunked = span_equals_folded(coding, SPAN("chunked"));
        has_unknown |= !follows_chunked;
    }
    return has_unknown ? 501 : 400;
}

static unsigned read_framing(const struct protocol_fields *found, struct http_request *request)
{
    request->has_body = found->length.data != NULL || found->coding.data != NULL;
    if (found->coding.data == NULL)
        return found->length.data == NULL || http_length_parse(found->length, &request->body_length) ? 0 : 400;
    if (found->length.data != NULL || request->protocol == WIRE_HTTP_1_0)
        return 400;
    request->body_length = HTTP_LENGTH_UNKNOWN;
    return span_equals_folded(found->coding, SPAN("chunked")) ? 0 : refusal_of_codings(found->coding);
}

static size_t scheme_length(struct span target)
{
    const struct span schemes[] = {SPAN("http://"), SPAN("https://")};
    for (size_t i = 0; i < ARRAY_LENGTH(schemes); i++) {
        if (target.length >= schemes[i].length &&
            span_equals_folded(span_before(target, schemes[i].length), schemes[i]))
            return schemes[i].length;
    }
    return 0;
}

static unsigned split_absolute_target(char *input, struct http_request *request)
{
    size_t skipped = scheme_length(request->target);
    struct span rest = span_after(request->target, skipped);
    size_t length = 0;
    while (length < rest.length && rest.data[length] != '/' && rest.data[length] != '?')
        length++;
    if (skipped == 0 || !http_is_authority(span_before(rest, length)))
        return 400;
    if (length == rest.length || rest.data[length] == '?') {
        /* An empty path means "/". The authority moves onto the scheme's last slash to make room for it. */
        char *authority = input + (rest.data - input) - 1;
        memmove(authority, rest.data, length);
        authority[length] = '/';
        rest = (struct span){authority, rest.length + 1};
    }
    request->authority = span_before(rest, length);
    request->target = span_after(rest, length);
    return 0;
}

static unsigned read_target(char *input, struct span host, struct http_request *request)
{
    if (host.data != NULL ? !http_is_authority(host) : request->protocol != WIRE_HTTP_1_0)
        return 400;
    if (host.data != NULL)
        request->authority = host;
    if (request->target.data[0] == '/')
        return 0;
    if (span_equals(request->target, SPAN("*")))
        return span_equals(request->method, SPAN("OPTIONS")) ? 0 : 400;
    return split_absolute_target(input, request);
}

static unsigned interpret(char *input, struct http_request *request)
{
    struct protocol_fields found = take_protocol_fields(request);
    if (found.is_repeated)
        return 400;
    if (span_equals(request->method, SPAN("CONNECT")))
        return 501;
    unsigned refusal = read_target(input, found.host, request);
    if (refusal == 0)
        refusal = read_framing(&found, request);
    if (refusal != 0)
        return refusal;

    bool is_current = request->protocol == WIRE_HTTP_1_1;
    request->wants_keep_alive = !found.has_close && (is_current || found.has_keep_alive);
    request->expects_continue = is_current && found.expectation.data != NULL;
    return !request->expects_continue || span_equals_folded(found.expectation, SPAN("100-continue")) ? 0 : 417;
}

static int refuse(struct http_request *request, unsigned status)
{
    request->refusal = (uint16_t)status;
    return -EPROTO;
}

/* A client that speaks another protocol may never send a line end, so an unfinished line is checked as well. */
static int check_unfinished_line(struct http1_head_scan *scan, struct span input, bool is_full,
                                 struct http_request *request)
{
    if (input.length > scan->checked && input.data[input.length - 1] == '\r')
        input.length--;
    if (!http_is_text(span_after(input, scan->checked)))
        return refuse(request, 400);
    if (is_full)
        return refuse(request, scan->line_start == 0 ? 414 : 431);
    scan->checked = (uint32_t)input.length;
    return -EAGAIN;
}

/* Parses the lines from where `scan` stands. */
static int parse_lines(struct http1_head_scan *scan, struct span input, bool is_full, struct http_request *request)
{
    http_request_clear(request);
    for (;;) {
        const char *feed = memchr(input.data + scan->checked, '\n', input.length - scan->checked);
        if (feed == NULL)
            return check_unfinished_line(scan, input, is_full, request);
        const char *start = input.data + scan->line_start;
        if (feed == start || feed[-1] != '\r')
            return refuse(request, 400);
        struct span line = {start, (size_t)(feed - 1 - start)};
        bool is_first = scan->line_start == 0;
        scan->line_start = scan->checked = (uint32_t)(feed + 1 - input.data);
        if (line.length == 0 && !is_first)
            return (int)scan->checked;
        unsigned refusal = is_first ? parse_request_line(line, request) : parse_field(line, request);
        if (refusal != 0)
            return refuse(request, refusal);
    }
}

int http1_head_parse(struct http1_head_scan *scan, char *input, size_t length, size_t max_length,
                     struct http_request *request)
{
    bool is_full = length >= max_length;
    struct span allowed = {input, is_full ? max_length : length};
    bool is_resumed = scan->line_start > 0;
    int result = parse_lines(scan, allowed, is_full, request);
    if (result == -EAGAIN)
        return result;
    if (is_resumed)
        result = parse_lines(&(struct http1_head_scan){0}, allowed, is_full, request);
    *scan = (struct http1_head_scan){0};
    unsigned refusal = result > 0 ? interpret(input, request) : 0;
    return refusal != 0 ? refuse(request, refusal) : result;
}
