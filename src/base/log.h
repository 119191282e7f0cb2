/* Structured log lines, as JSON or as readable text. Any thread may log, and none ever waits for the reader. */
#pragma once

#include "base/span.h"

#include <stdint.h>

/* The longest formatted line. Longer texts are cut so that the line stays whole and valid. */
#define LOG_LINE_MAX 32768

enum log_level {
    LOG_LEVEL_TRACE,
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_JSON,
    LOG_FORMAT_TEXT,
};

/* Any bytes are safe in a text: they are escaped. A field whose `key` is NULL is left out. */
struct log_field {
    const char *key;
    bool is_number;
    struct span text;
    int64_t number;
};

#define LOG_SPAN(name, value) ((struct log_field){.key = (name), .text = (value)})
#define LOG_TEXT(name, value) LOG_SPAN(name, span_of(value))
#define LOG_NUMBER(name, value) ((struct log_field){.key = (name), .is_number = true, .number = (int64_t)(value)})
#define LOG_NOTHING ((struct log_field){0})

/* Receives each formatted line, with its line end. */
typedef void log_sink(struct span line);

/* Call before a second thread exists. Until then, lines go to standard error as text. */
void log_configure(enum log_level threshold, enum log_format format, log_sink *sink);
bool log_is_enabled(enum log_level level);

/* Writes whatever the threshold. */
void log_write(enum log_level level, const char *message, const struct log_field *fields, size_t count);

#define LOG_AT(level, message, ...)                                           \
    do {                                                                      \
        if (log_is_enabled(level)) {                                          \
            const struct log_field log_fields[] = {LOG_NOTHING, __VA_ARGS__}; \
            log_write(level, message, log_fields, ARRAY_LENGTH(log_fields));  \
        }                                                                     \
    } while (0)

#define log_debug(...) LOG_AT(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) LOG_AT(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) LOG_AT(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_error(...) LOG_AT(LOG_LEVEL_ERROR, __VA_ARGS__)
