#include "http/syntax.h"

#include <stdio.h>

enum {
    TOKEN = 1, /* may be in a token */
    HOST = 2,  /* may be in a host's name */
    BOTH = TOKEN | HOST,
};

// clang-format off
static const uint8_t byte_classes[256] = {
    ['0' ... '9'] = BOTH, ['A' ... 'Z'] = BOTH, ['a' ... 'z'] = BOTH,
    ['!'] = BOTH, ['$'] = BOTH, ['%'] = BOTH, ['&'] = BOTH, ['\''] = BOTH, ['*'] = BOTH, ['+'] = BOTH, ['-'] = BOTH,
    ['.'] = BOTH, ['_'] = BOTH, ['~'] = BOTH,
    ['#'] = TOKEN, ['^'] = TOKEN, ['`'] = TOKEN, ['|'] = TOKEN,
    ['('] = HOST, [')'] = HOST, [','] = HOST, [';'] = HOST, ['='] = HOST,
};
// clang-format on

static bool is_in(uint8_t class, char c)
{
    return byte_classes[(unsigned char)c] & class;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

bool http_is_token_byte(char c)
{
    return is_in(TOKEN, c);
}

size_t http_token_length(struct span text)
{
    size_t length = 0;
    while (length < text.length && is_in(TOKEN, text.data[length]))
        length++;
    return length;
}

bool http_is_token(struct span text)
{
    return text.length > 0 && http_token_length(text) == text.length;
}

/* Whether one of eight bytes is below a space or is DEL. */
static bool has_control_byte(const char *bytes)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t word = word_at(bytes);
    return (((word - ones * ' ') | ((word ^ ones * 0x7f) - ones)) & ~word & ones * 0x80) != 0;
}

bool http_is_text(struct span text)
{
    size_t i = 0;
    while (i + sizeof(uint64_t) <= text.length && !has_control_byte(text.data + i))
        i += sizeof(uint64_t);
    if (i > 0 && i + sizeof(uint64_t) > text.length && !has_control_byte(text.data + text.length - sizeof(uint64_t)))
        return true;
    while (i < text.length && http_is_text_byte(text.data[i]))
        i++;
    return i == text.length;
}

static size_t host_length(struct span text)
{
    size_t i = 0;
    if (text.length == 0 || text.data[0] != '[') {
        while (i < text.length && is_in(HOST, text.data[i]))
            i++;
        return i;
    }
    for (i = 1; i < text.length && (http_hex_value(text.data[i]) >= 0 || text.data[i] == ':' || text.data[i] == '.');)
        i++;
    return i > 2 && i < text.length && text.data[i] == ']' ? i + 1 : 0;
}

bool http_is_authority(struct span text)
{
    size_t i = host_length(text);
    /* Applications make paths of a host's name, so it must not be able to name a parent folder. */
    if (i == 0 || text.data[0] == '.')
        return false;
    if (i < text.length && text.data[i++] != ':')
        return false;
    while (i < text.length && is_digit(text.data[i]))
        i++;
    return i == text.length;
}

/* Takes one byte of a path, decoded. Returns it, 0 at the path's end, or -1. */
static int take_path_byte(struct span *rest)
{
    if (rest->length == 0 || rest->data[0] == '?')
        return 0;
    unsigned char c = (unsigned char)rest->data[0];
    *rest = span_after(*rest, 1);
    if (c != '%')
        return c;
    if (rest->length < 2)
        return -1;
    int high = http_hex_value(rest->data[0]);
    int low = http_hex_value(rest->data[1]);
    *rest = span_after(*rest, 2);
    return high < 0 || low < 0 || high + low == 0 ? -1 : high * 16 + low;
}

bool http_is_sound_path(struct span target)
{
    size_t depth = 0;
    int c;
    do {
        size_t length = 0;
        size_t dots = 0;
        for (; (c = take_path_byte(&target)) > 0 && c != '/'; length++)
            dots += c == '.';
        if (dots < length || length > 2)
            depth++;
        else if (length == 2 && depth-- == 0)
            return false;
    } while (c > 0);
    return c == 0;
}

struct span http_trim(struct span text)
{
    while (text.length > 0 && http_is_blank(text.data[0]))
        text = span_after(text, 1);
    while (text.length > 0 && http_is_blank(text.data[text.length - 1]))
        text.length--;
    return text;
}

bool http_list_next(struct span *list, struct span *element)
{
    while (list->length > 0) {
        const char *comma = memchr(list->data, ',', list->length);
        size_t length = comma != NULL ? (size_t)(comma - list->data) : list->length;
        *element = http_trim(span_before(*list, length));
        *list = span_after(*list, length + (comma != NULL));
        if (element->length > 0)
            return true;
    }
    return false;
}

bool http_list_has(struct span list, struct span lower)
{
    for (struct span element; http_list_next(&list, &element);) {
        if (span_equals_folded(element, lower))
            return true;
    }
    return false;
}

bool http_length_parse(struct span text, uint64_t *length)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (!is_digit(text.data[i]) || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text.data[i] - '0', &value))
            return false;
    }
    *length = (uint64_t)value;
    return text.length > 0;
}

int http_hex_value(char c)
{
    if (is_digit(c))
        return c - '0';
    c = ascii_lower(c);
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

char *http_number_format(char *out, uint64_t number, unsigned base)
{
    char digits[HTTP_NUMBER_MAX_LENGTH];
    size_t count = 0;
    do {
        digits[count++] = "0123456789abcdef"[base == 16 ? number % 16 : number % 10];
        number = base == 16 ? number / 16 : number / 10;
    } while (number > 0);
    while (count > 0)
        *out++ = digits[--count];
    return out;
}

void http_date_format(char out[HTTP_DATE_LENGTH], time_t when)
{
    static const char days[][4] = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
    static const char months[][4] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                     "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    struct tm parts;
    char text[96];
    gmtime_r(&when, &parts);
    snprintf(text, sizeof(text), "%s, %02d %s %04d %02d:%02d:%02d GMT", days[parts.tm_wday], parts.tm_mday,
             months[parts.tm_mon], parts.tm_year + 1900, parts.tm_hour, parts.tm_min, parts.tm_sec);
    memcpy(out, text, HTTP_DATE_LENGTH);
}

struct span http_reason(unsigned status)
{
    static const char *const reasons[] = {
        [100] = "Continue",
        [101] = "Switching Protocols",
        [102] = "Processing",
        [103] = "Early Hints",
        [200] = "OK",
        [201] = "Created",
        [202] = "Accepted",
        [203] = "Non-Authoritative Information",
        [204] = "No Content",
        [205] = "Reset Content",
        [206] = "Partial Content",
        [207] = "Multi-Status",
        [208] = "Already Reported",
        [226] = "IM Used",
        [300] = "Multiple Choices",
        [301] = "Moved Permanently",
        [302] = "Found",
        [303] = "See Other",
        [304] = "Not Modified",
        [305] = "Use Proxy",
        [307] = "Temporary Redirect",
        [308] = "Permanent Redirect",
        [400] = "Bad Request",
        [401] = "Unauthorized",
        [402] = "Payment Required",
        [403] = "Forbidden",
        [404] = "Not Found",
        [405] = "Method Not Allowed",
        [406] = "Not Acceptable",
        [407] = "Proxy Authentication Required",
        [408] = "Request Timeout",
        [409] = "Conflict",
        [410] = "Gone",
        [411] = "Length Required",
        [412] = "Precondition Failed",
        [413] = "Payload Too Large",
        [414] = "URI Too Long",
        [415] = "Unsupported Media Type",
        [416] = "Range Not Satisfiable",
        [417] = "Expectation Failed",
        [421] = "Misdirected Request",
        [422] = "Unprocessable Content",
        [423] = "Locked",
        [424] = "Failed Dependency",
        [425] = "Too Early",
        [426] = "Upgrade Required",
        [428] = "Precondition Required",
        [429] = "Too Many Requests",
        [431] = "Request Header Fields Too Large",
        [451] = "Unavailable For Legal Reasons",
        [500] = "Internal Server Error",
        [501] = "Not Implemented",
        [502] = "Bad Gateway",
        [503] = "Service Unavailable",
        [504] = "Gateway Timeout",
        [505] = "HTTP Version Not Supported",
        [506] = "Variant Also Negotiates",
        [507] = "Insufficient Storage",
        [508] = "Loop Detected",
        [511] = "Network Authentication Required",
    };
    return status < ARRAY_LENGTH(reasons) && reasons[status] != NULL ? span_of(reasons[status]) : SPAN("");
}
