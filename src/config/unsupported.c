#include "config/unsupported.h"

#include "base/memory.h"
#include "config/value.h"

#include <fnmatch.h>
#include <unistd.h>

const struct unsupported unsupported_variables[] = {
    {"PHP_DENY_PATHS", "deny rules", true},
    {"PHP_DENY_DIRS", "deny rules", true},
    {"RATE_LIMIT", "rate limit", true},
    {"MAX_QUERY_BODY", "separate limit for QUERY bodies", true},
    {"PHP_DENY_FALLBACK", "deny rules", false},
    {"RATE_WINDOW_SECONDS", "rate limit", false},
    {"STATIC_CACHE*", "settings for its file cache", false},
    {"COMPRESSION_LEVEL", "level that all codings share", false},
    {"ERROR_PAGES_DIR", "error pages", false},
    {"INDEX_FILE", "routing to other scripts", false},
    {"SPLIT_PATH_INFO_ENABLED", "routing to other scripts", false},
    {"QUEUE_MAX_WAITING*", "second queue", false},
    {"REQUEST_TIMEOUT_SECONDS", "time limit but max_execution_time", false},
    {"EXECUTOR", "choice of executor", false},
    {"RUST_LOG", "log filters", false},
    {"TRACE_CONTEXT", "tracing", false},
    {"OTEL_ENABLED", "tracing", false},
    {"OTEL_APM_*", "tracing", false},
    {"PROFILER_*", "profiler", false},
    {"SHARED_ENABLED", "shared objects", false},
};

const size_t unsupported_count = ARRAY_LENGTH(unsupported_variables);

static bool asks_for_something(const char *text)
{
    char *value = value_trim(text);
    bool is_on = value != NULL;
    if (value)
        value_parse_switch(value, &is_on);
    free(value);
    return is_on;
}

static void check_variable(const char *name, struct config_report *report)
{
    for (size_t i = 0; i < unsupported_count; i++) {
        const struct unsupported *row = &unsupported_variables[i];
        if (fnmatch(row->pattern, name, 0) != 0 || !asks_for_something(getenv(name)))
            continue;
        if (row->is_guard)
            notes_add(&report->faults,
                      "%s is set, but Yoke has no %s and will not run without a protection that was asked for: "
                      "let a proxy in front provide it, then unset %s",
                      name, row->feature, name);
        else
            notes_add(&report->advice, "%s is ignored: Yoke has no %s", name, row->feature);
    }
}

void unsupported_check_environment(struct config_report *report)
{
    for (char **variable = environ; variable && *variable; variable++) {
        char *name = memory_require(strndup(*variable, strcspn(*variable, "=")));
        check_variable(name, report);
        free(name);
    }
}
