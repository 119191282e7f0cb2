#include "gateway/files/conditions.h"

#include "http/syntax.h"

#include <sys/param.h>

enum match {
    NOT_ASKED,
    DIFFERS,
    MATCHES,
};

static bool parse_date(struct span text, time_t *when)
{
    static const char *const formats[] = {"%a, %d %b %Y %T GMT", "%a, %d-%b-%y %T GMT", "%a %b %d %T %Y"};
    char copy[48];
    if (text.length == 0 || text.length >= sizeof(copy))
        return false;
    *(char *)mempcpy(copy, text.data, text.length) = '\0';
    for (size_t i = 0; i < ARRAY_LENGTH(formats); i++) {
        struct tm parts = {0};
        if (strptime(copy, formats[i], &parts) == copy + text.length) {
            *when = timegm(&parts);
            return true;
        }
    }
    return false;
}

/* Returns how many fields have that name. `value` is the last one's. */
static size_t find(const struct http_request *request, struct span name, struct span *value)
{
    size_t count = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        if (span_equals_folded(request->fields[i].name, name)) {
            *value = request->fields[i].value;
            count++;
        }
    }
    return count;
}

static bool find_date(const struct http_request *request, struct span name, time_t *when)
{
    struct span value;
    return find(request, name, &value) == 1 && parse_date(value, when);
}

static bool is_same_tag(struct span tag, const struct validators *validators, bool needs_strong)
{
    bool is_weak = tag.length > 2 && span_equals(span_before(tag, 2), SPAN("W/"));
    return span_equals(span_after(tag, is_weak ? 2 : 0), validators->tag) &&
           !(needs_strong && (is_weak || validators->is_weak));
}

static enum match match_tags(const struct http_request *request, struct span name, const struct validators *validators,
                             bool needs_strong)
{
    enum match match = NOT_ASKED;
    for (size_t i = 0; i < request->field_count; i++) {
        if (!span_equals_folded(request->fields[i].name, name))
            continue;
        match = DIFFERS;
        for (struct span list = request->fields[i].value, tag; http_list_next(&list, &tag);) {
            if (span_equals(tag, SPAN("*")) || is_same_tag(tag, validators, needs_strong))
                return MATCHES;
        }
    }
    return match;
}

uint16_t conditions_check(const struct http_request *request, const struct validators *validators)
{
    time_t since;
    enum match match = match_tags(request, SPAN("if-match"), validators, true);
    if (match == DIFFERS ||
        (match == NOT_ASKED && find_date(request, SPAN("if-unmodified-since"), &since) && validators->modified > since))
        return 412;
    match = match_tags(request, SPAN("if-none-match"), validators, false);
    if (match == MATCHES ||
        (match == NOT_ASKED && find_date(request, SPAN("if-modified-since"), &since) && validators->modified <= since))
        return 304;
    return 200;
}

/* A number too large for any file becomes UINT64_MAX. */
static bool parse_position(struct span text, uint64_t *position)
{
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    }
    if (!http_length_parse(text, position))
        *position = UINT64_MAX;
    return text.length > 0;
}

static uint16_t parse_range(struct span text, uint64_t size, struct range *range)
{
    const struct span unit = SPAN("bytes=");
    if (text.length < unit.length || !span_equals_folded(span_before(text, unit.length), unit))
        return 200;
    struct span list = span_after(text, unit.length);
    struct span only;
    if (!http_list_next(&list, &only) || http_list_next(&list, &(struct span){0}))
        return 200;
    const char *dash = memchr(only.data, '-', only.length);
    if (dash == NULL)
        return 200;
    struct span before = span_before(only, (size_t)(dash - only.data));
    struct span after = span_after(only, before.length + 1);

    uint64_t first;
    uint64_t last = UINT64_MAX;
    if (before.length == 0) {
        uint64_t count;
        if (!parse_position(after, &count))
            return 200;
        first = size - MIN(count, size);
    } else if (!parse_position(before, &first) || (after.length > 0 && !parse_position(after, &last)) || last < first) {
        return 200;
    }
    if (first >= size)
        return 416;
    *range = (struct range){first, MIN(last, size - 1) - first + 1};
    return 206;
}

static bool is_range_current(const struct http_request *request, const struct validators *validators)
{
    struct span value;
    time_t when;
    size_t count = find(request, SPAN("if-range"), &value);
    return count == 0 || (count == 1 && (is_same_tag(value, validators, true) ||
                                         (parse_date(value, &when) && when == validators->modified)));
}

uint16_t conditions_choose_range(const struct http_request *request, const struct validators *validators, uint64_t size,
                                 struct range *range)
{
    struct span value;
    *range = (struct range){0, size};
    /* Media players ask for "0-" whatever the size, and an empty file has no range to give them. */
    if (size == 0 || find(request, SPAN("range"), &value) != 1 || !is_range_current(request, validators))
        return 200;
    return parse_range(value, size, range);
}
