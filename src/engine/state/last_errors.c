/* What error_get_last() and its kin in the extensions return. */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

#include <ext/date/php_date.h>
#include <ext/json/php_json.h>
#include <ext/pcre/php_pcre.h>

static WORKER_LOCAL zend_date_globals *date;
/* ext/openssl installs no header. Its variables are one or two pointers, each to a queue from malloc(). */
static WORKER_LOCAL void **openssl_queues;
static WORKER_LOCAL size_t openssl_queue_count;
/* Nor does ext/intl. Its last error is the two words before the variable of intl.error_level. */
static WORKER_LOCAL uintptr_t *intl_error;

/* For the extensions whose variables begin with the number. */
static void track_error_number(const char *module)
{
    int *number = libphp_module_globals(module, sizeof(int));
    if (number != NULL)
        STATE_TRACK_ZEROED(*number);
}

static void track_intl_error(void)
{
    const zend_ini_entry *entry = libphp_ini_entry("intl.error_level");
    if (entry == NULL || (size_t)entry->mh_arg1 != 6 * sizeof(uintptr_t))
        return;
    intl_error = (uintptr_t *)libphp_ini_globals(entry) + 4;
    state_track_zeroed(intl_error, 2 * sizeof(uintptr_t));
}

/* Any call that succeeds frees the message. */
static void free_intl_error(void)
{
    zval locale;
    ZVAL_CHAR(&locale, 'C');
    libphp_call("locale_get_primary_language", &locale, NULL);
}

static bool adopt(void)
{
    STATE_TRACK_ZEROED(PG(last_error_type));
    STATE_TRACK_ZEROED(PG(last_error_lineno));
    STATE_TRACK_ZEROED(PG(last_error_message));
    STATE_TRACK_ZEROED(PG(last_error_file));
#if PHP_VERSION_ID >= 80500
    STATE_TRACK_ZEROED(EG(last_fatal_error_backtrace));
#endif
    state_track_zeroed(&JSON_G(encoder_depth), sizeof(zend_json_globals));
    STATE_TRACK_ZEROED(PCRE_G(error_code));
    track_error_number("posix");
    track_error_number("sockets");
    track_intl_error();
    date = libphp_module_globals("date", sizeof(*date));
    if (date != NULL)
        STATE_TRACK_ZEROED(date->last_errors);

    openssl_queues = libphp_module_globals("openssl", sizeof(void *));
    if (openssl_queues != NULL) {
        openssl_queue_count = MIN(libphp_module("openssl")->globals_size / sizeof(void *), 2);
        state_track_zeroed(openssl_queues, openssl_queue_count * sizeof(void *));
    }
    return true;
}

static void free_date_messages(timelib_error_message *messages, int count)
{
    for (int i = 0; i < count; i++)
        efree(messages[i].message);
    if (messages != NULL)
        efree(messages);
}

static void end(void)
{
    if (PG(last_error_message) != NULL)
        zend_string_release(PG(last_error_message));
    if (PG(last_error_file) != NULL)
        zend_string_release(PG(last_error_file));
#if PHP_VERSION_ID >= 80500
    graveyard_add(&EG(last_fatal_error_backtrace));
#endif
    if (date != NULL && date->last_errors != NULL) {
        free_date_messages(date->last_errors->error_messages, date->last_errors->error_count);
        free_date_messages(date->last_errors->warning_messages, date->last_errors->warning_count);
        efree(date->last_errors);
    }
    if (intl_error != NULL && (intl_error[0] | intl_error[1]) != 0)
        free_intl_error();
    for (size_t i = 0; i < openssl_queue_count; i++) {
        if (openssl_queues[i] != NULL)
            free(openssl_queues[i]);
    }
}

const struct state_kind state_last_errors = {.name = "last_errors", .adopt = adopt, .end = end};
