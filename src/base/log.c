#include "base/log.h"

#include "base/clock.h"
#include "base/utf8.h"

#include <errno.h>
#include <unistd.h>

#define TRUNCATION_MARK "\u2026(truncated)"
/* Enough for a truncation mark, closing quote, braces and line end. */
#define CLOSING_BYTES 32
/* Enough for a field's punctuation and a number. */
#define FIELD_BYTES 32
#define LONGEST_ESCAPE 6
#define TEXT_END (LOG_LINE_MAX - CLOSING_BYTES - LONGEST_ESCAPE)
/* How much of each later field is kept from a long text before it. */
#define FIELD_SHARE_BYTES 2048

struct line {
    size_t length;
    char data[LOG_LINE_MAX];
};

static void write_to_stderr(struct span line)
{
    while (write(STDERR_FILENO, line.data, line.length) < 0 && errno == EINTR)
        continue;
}

static enum log_level log_threshold = LOG_LEVEL_INFO;
static enum log_format log_format = LOG_FORMAT_TEXT;
static log_sink *log_output = write_to_stderr;

void log_configure(enum log_level threshold, enum log_format format, log_sink *sink)
{
    log_threshold = threshold;
    log_format = format;
    log_output = sink;
}

bool log_is_enabled(enum log_level level)
{
    return level >= log_threshold;
}

static void put(struct line *line, struct span text)
{
    memcpy(line->data + line->length, text.data, text.length);
    line->length += text.length;
}

static void put_digits(struct line *line, uint64_t value, size_t least_digits)
{
    char digits[20];
    size_t count = 0;
    for (; value || count < least_digits; value /= 10)
        digits[sizeof(digits) - ++count] = (char)('0' + value % 10);
    put(line, (struct span){digits + sizeof(digits) - count, count});
}

static void put_number(struct line *line, int64_t value)
{
    if (value < 0)
        put(line, SPAN("-"));
    put_digits(line, value < 0 ? -(uint64_t)value : (uint64_t)value, 1);
}

static void put_timestamp(struct line *line)
{
    static _Thread_local time_t cached_second;
    static _Thread_local char cached[sizeof("2000-01-01T00:00:00.")];

    uint64_t now = clock_unix_ns();
    time_t second = (time_t)(now / NS_PER_SECOND);
    if (second != cached_second) {
        struct tm parts;
        strftime(cached, sizeof(cached), "%Y-%m-%dT%H:%M:%S.", gmtime_r(&second, &parts));
        cached_second = second;
    }
    put(line, span_of(cached));
    put_digits(line, now % NS_PER_SECOND / NS_PER_US, 6);
    put(line, SPAN("Z"));
}

static void put_control(struct line *line, uint32_t character)
{
    if (character == '\n' || character == '\r' || character == '\t') {
        put(line, character == '\n' ? SPAN("\\n") : character == '\r' ? SPAN("\\r") : SPAN("\\t"));
        return;
    }
    put(line, SPAN("\\u"));
    for (int shift = 12; shift >= 0; shift -= 4)
        line->data[line->length++] = "0123456789abcdef"[character >> shift & 0xf];
}

/* Cuts the text, between two characters, once the line has reached `limit`. */
static void put_escaped(struct line *line, struct span text, bool is_quoted, size_t limit)
{
    if (is_quoted)
        put(line, SPAN("\""));
    size_t at = 0;
    while (at < text.length && line->length < limit) {
        unsigned char byte = (unsigned char)text.data[at];
        if (byte >= ' ' && byte < 0x7f) {
            if (is_quoted && (byte == '"' || byte == '\\'))
                line->data[line->length++] = '\\';
            line->data[line->length++] = (char)byte;
            at++;
            continue;
        }
        uint32_t character;
        size_t length = utf8_decode((struct span){text.data + at, text.length - at}, &character);
        if (character == UTF8_REPLACEMENT)
            put(line, SPAN("\ufffd"));
        else if (utf8_is_control(character))
            put_control(line, character);
        else
            put(line, (struct span){text.data + at, length});
        at += length;
    }
    if (at < text.length)
        put(line, SPAN(TRUNCATION_MARK));
    if (is_quoted)
        put(line, SPAN("\""));
}

/* Where a text must end so that the fields after it, such as the file and line of a huge error, still get in. */
static size_t limit_before(const struct line *line, size_t length, const struct log_field *later, size_t count)
{
    size_t room = TEXT_END - line->length;
    if (length < room / 2 / LONGEST_ESCAPE)
        return TEXT_END;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!later[i].key)
            continue;
        size_t worst = later[i].text.length * LONGEST_ESCAPE;
        kept += strlen(later[i].key) + FIELD_BYTES + CLOSING_BYTES;
        kept += worst < FIELD_SHARE_BYTES ? worst : FIELD_SHARE_BYTES;
    }
    return TEXT_END - (kept < room / 2 ? kept : room / 2);
}

static bool is_one_word(struct span text)
{
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        if (byte <= ' ' || byte >= 0x7f || byte == '"' || byte == '\\')
            return false;
    }
    return text.length > 0;
}

static void put_fields(struct line *line, bool is_json, const struct log_field *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct log_field *field = &fields[i];
        if (!field->key)
            continue;
        struct span key = span_of(field->key);
        if (line->length + key.length + FIELD_BYTES > TEXT_END)
            return;
        put(line, is_json ? SPAN(",\"") : SPAN(" "));
        put(line, key);
        put(line, is_json ? SPAN("\":") : SPAN("="));
        if (field->is_number)
            put_number(line, field->number);
        else
            put_escaped(line, field->text, is_json || !is_one_word(field->text),
                        limit_before(line, field->text.length, field + 1, count - i - 1));
    }
}

/* A person reads "message: error" more easily than a quoted sentence full of escaped quotes. */
static const struct log_field *lone_error(const struct log_field *fields, size_t count)
{
    const struct log_field *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!fields[i].key)
            continue;
        if (found || fields[i].is_number || strcmp(fields[i].key, "error") != 0)
            return NULL;
        found = &fields[i];
    }
    return found;
}

void log_write(enum log_level level, const char *message, const struct log_field *fields, size_t count)
{
    static const char *const level_names[] = {"TRACE", "DEBUG", "INFO", "WARN", "ERROR"};

    int callers_errno = errno;
    bool is_json = log_format == LOG_FORMAT_JSON;
    struct span level_name = span_of(level_names[level]);
    struct span text = span_of(message);
    struct line line;
    line.length = 0;

    put(&line, is_json ? SPAN("{\"timestamp\":\"") : SPAN(""));
    put_timestamp(&line);
    put(&line, is_json ? SPAN("\",\"level\":\"") : SPAN(" "));
    put(&line, level_name);
    put(&line, is_json ? SPAN("\",\"fields\":{\"message\":") : level_name.length == 4 ? SPAN("  ") : SPAN(" "));
    put_escaped(&line, text, is_json, limit_before(&line, text.length, fields, count));
    const struct log_field *error = is_json ? NULL : lone_error(fields, count);
    if (error) {
        put(&line, SPAN(": "));
        put_escaped(&line, error->text, false, TEXT_END);
    } else {
        put_fields(&line, is_json, fields, count);
    }
    put(&line, is_json ? SPAN("}}\n") : SPAN("\n"));

    log_output((struct span){line.data, line.length});
    errno = callers_errno;
}
