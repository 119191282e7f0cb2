#include "engine/errors.h"

#include "engine/compat/frames.h"
#include "engine/compat/libphp.h"
#include "engine/deadline.h"
#include "engine/guard.h"
#include "engine/response.h"

struct diagnostic {
    int type;
    zend_string *file;
    uint32_t line;
    zend_string *message;
};

static void (*report_as_php_does)(int type, zend_string *file, uint32_t line, zend_string *message);

static WORKER_LOCAL bool is_silenced;
/* What PHP's own reporting is working on. Its log line is replaced by one with fields, or dropped if ours is out. */
static WORKER_LOCAL const struct diagnostic *being_reported;
static const struct diagnostic logged_already;

static const char *type_name(int type)
{
    static const char *const names[] = {
        "E_ERROR",
        "E_WARNING",
        "E_PARSE",
        "E_NOTICE",
        "E_CORE_ERROR",
        "E_CORE_WARNING",
        "E_COMPILE_ERROR",
        "E_COMPILE_WARNING",
        "E_USER_ERROR",
        "E_USER_WARNING",
        "E_USER_NOTICE",
        "E_STRICT",
        "E_RECOVERABLE_ERROR",
        "E_DEPRECATED",
        "E_USER_DEPRECATED",
    };
    size_t bit = type != 0 ? (size_t)__builtin_ctz((unsigned)type) : ARRAY_LENGTH(names);
    return bit < ARRAY_LENGTH(names) ? names[bit] : "E_UNKNOWN";
}

static enum log_level level_of(int type)
{
    if (type & E_FATAL_ERRORS)
        return LOG_LEVEL_ERROR;
    return type & (E_WARNING | E_CORE_WARNING | E_COMPILE_WARNING | E_USER_WARNING) ? LOG_LEVEL_WARN : LOG_LEVEL_INFO;
}

/* Not on PHP's heap, which may be what has run out. */
static void log_with_prefix(enum log_level level, const char *text, const struct log_field *fields, size_t count)
{
    char *message;
    if (log_is_enabled(level) && asprintf(&message, "PHP: %.*s", LOG_LINE_MAX, text) >= 0) {
        log_write(level, message, fields, count);
        free(message);
    }
}

static const char *file_name(const struct diagnostic *diagnostic)
{
    return diagnostic->file != NULL ? ZSTR_VAL(diagnostic->file) : "Unknown";
}

static void log_diagnostic(const struct diagnostic *diagnostic)
{
    struct log_field fields[] = {
        LOG_TEXT("php_error_type", type_name(diagnostic->type)),
        LOG_TEXT("php_file", file_name(diagnostic)),
        LOG_NUMBER("php_line", diagnostic->line),
        request_id_field(),
    };
    log_with_prefix(level_of(diagnostic->type), ZSTR_VAL(diagnostic->message), fields, ARRAY_LENGTH(fields));
}

void errors_log_message(const char *message, int syslog_level)
{
    const struct diagnostic *diagnostic = being_reported;
    being_reported = NULL;
    if (diagnostic == NULL) {
        struct log_field request_id = request_id_field();
        log_with_prefix(LOG_LEVEL_WARN, message, &request_id, 1);
    } else if (diagnostic != &logged_already) {
        log_diagnostic(diagnostic);
    }
}

static void report(const struct diagnostic *diagnostic, int flags, bool is_logged)
{
    being_reported = is_logged ? &logged_already : diagnostic;
    /* Displaying it can wait for a slow client, and no other request may run meanwhile. */
    if (current_request != NULL)
        current_request->no_park_depth++;
    report_as_php_does(diagnostic->type | flags, diagnostic->file, diagnostic->line, diagnostic->message);
    if (current_request != NULL)
        current_request->no_park_depth--;
    being_reported = NULL;
}

static void fail_as_php_does(const struct diagnostic *diagnostic, int flags)
{
    GUARD_TRY
    {
        report(diagnostic, flags, true);
    }
    GUARD_CATCH
    {
        being_reported = NULL;
        zend_bailout();
    }
    GUARD_END;
}

static void fail_outside_request(const struct diagnostic *diagnostic, int flags)
{
    char *text;
    if (worker.stage != WORKER_BOOTSTRAPPING) {
        log_diagnostic(diagnostic);
    } else if (asprintf(&text, "%s in %s on line %" PRIu32, ZSTR_VAL(diagnostic->message), file_name(diagnostic),
                        diagnostic->line) >= 0) {
        worker_note_boot_error(text);
        free(text);
    }
    /* There is no client to display it to, and it would come out as a second log line. */
    PG(display_errors) = 0;
    fail_as_php_does(diagnostic, flags);
}

/* PHP's own way to end a script marks every object as destructed, the neighbours' and the bootstrap's too. */
static void fail_request(struct request *request, const struct diagnostic *diagnostic, int flags)
{
    struct outcome *outcome = &request->outcome;
    bool is_uncaught_exception = flags & E_DONT_BAIL;
    bool is_out_of_memory = libphp_is_memory_error(diagnostic->message);
    log_diagnostic(diagnostic);
    if (is_uncaught_exception) {
        outcome->is_neutral = true;
    } else {
        outcome->failure = is_out_of_memory ? "out of memory" : "fatal error";
        outcome->ran_out_of_memory |= is_out_of_memory;
        outcome->ended_in_internal_call |= frames_are_in_internal_call();
    }
    if (request_with_client() != NULL)
        response_fail(request, 500);
    report(diagnostic, E_DONT_BAIL, true);
    if (!is_uncaught_exception && !libphp_unwinds_by_itself())
        guard_bail_out(is_out_of_memory);
}

static void on_error(int type, zend_string *file, const uint32_t line, zend_string *message)
{
    struct diagnostic diagnostic = {type & E_ALL, file, line, message};
    int flags = type & ~E_ALL;
    if (!(type & E_FATAL_ERRORS)) {
        /* A call whose wait was cancelled complains of the failure that we made up. */
        if (!is_silenced && !deadline_is_unwinding())
            report(&diagnostic, flags, false);
    } else if (worker.is_classic) {
        log_diagnostic(&diagnostic);
        fail_as_php_does(&diagnostic, flags);
    } else if (current_request != NULL) {
        fail_request(current_request, &diagnostic, flags);
    } else {
        fail_outside_request(&diagnostic, flags);
    }
}

void errors_report_cancellation(enum log_level level, const char *message, const char *error)
{
    struct diagnostic diagnostic = {E_ERROR, zend_get_executed_filename_ex(), zend_get_executed_lineno(),
                                    zend_string_init(error, strlen(error), false)};
    LOG_AT(level, message, strcmp(message, error) != 0 ? LOG_TEXT("error", error) : LOG_NOTHING,
           LOG_TEXT("php_file", file_name(&diagnostic)), LOG_NUMBER("php_line", diagnostic.line), request_id_field());
    /* An error page in the middle of an event stream would be read as events. */
    uint8_t displays = PG(display_errors);
    if (current_request->outcome.was_cancelled)
        PG(display_errors) = 0;
    report(&diagnostic, E_DONT_BAIL, true);
    PG(display_errors) = displays;
    zend_string_release(diagnostic.message);
}

struct error_silence errors_silence(void)
{
    struct error_silence silence = {is_silenced, EG(user_error_handler_error_reporting)};
    is_silenced = true;
    EG(user_error_handler_error_reporting) = 0;
    return silence;
}

void errors_unsilence(struct error_silence silence)
{
    is_silenced = silence.was_silenced;
    EG(user_error_handler_error_reporting) = silence.handler_mask;
}

bool errors_are_silenced(void)
{
    return is_silenced;
}

void errors_reset(void)
{
    is_silenced = false;
    being_reported = NULL;
}

void errors_startup(void)
{
    report_as_php_does = zend_error_cb;
    zend_error_cb = on_error;
}
