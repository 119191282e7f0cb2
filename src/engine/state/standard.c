/* What ext/standard remembers between calls, or during one that calls back into the script. */
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>
#include <ext/standard/file.h>
#include <ext/standard/php_filestat.h>

static WORKER_LOCAL php_stream_context *baseline_context;

static void clear_stat_cache(void *saved)
{
    if (BG(CurrentStatFile) != NULL || BG(CurrentLStatFile) != NULL)
        php_clear_stat_cache(false, NULL, 0);
}

static bool adopt(void)
{
    clear_stat_cache(NULL);
    baseline_context = FG(default_context);
    STATE_TRACK_ZEROED(BG(strtok_string));
    STATE_TRACK_ZEROED(BG(strtok_last));
    STATE_TRACK_RANGE(BG(strtok_len), BG(user_compare_fci_cache));
    STATE_TRACK_RANGE(BG(serialize_lock), BG(unserialize));
    STATE_TRACK_ZEROED(FG(user_stream_current_filename));
    STATE_TRACK_ZEROED(FG(default_context));
    STATE_TRACK_ZEROED(FG(wrapper_errors));
#if PHP_VERSION_ID >= 80400
    STATE_TRACK_ZEROED(BG(last_http_headers));
#endif
    return true;
}

/* PHP separates an array of options before it writes to it. */
static void activate(void)
{
    if (baseline_context == NULL || zend_hash_num_elements(Z_ARRVAL(baseline_context->options)) == 0)
        return;
    FG(default_context) = php_stream_context_alloc();
    zval_ptr_dtor(&FG(default_context)->options);
    ZVAL_COPY(&FG(default_context)->options, &baseline_context->options);
}

static void finish(void)
{
    php_stream_context *context = FG(default_context);
    FG(default_context) = NULL;
    if (context != NULL)
        zend_list_delete(context->res);
}

static void end(void)
{
    clear_stat_cache(NULL);
    if (BG(strtok_string) != NULL)
        zend_string_release(BG(strtok_string));
    if (FG(default_context) != NULL)
        graveyard_add_counted((zend_refcounted *)FG(default_context)->res);
    if (FG(wrapper_errors) != NULL) {
        zend_hash_destroy(FG(wrapper_errors));
        FREE_HASHTABLE(FG(wrapper_errors));
    }
#if PHP_VERSION_ID >= 80400
    zval_ptr_dtor(&BG(last_http_headers));
#endif
}

const struct state_kind state_standard = {
    .name = "standard",
    .adopt = adopt,
    .activate = activate,
    .suspend = clear_stat_cache,
    .finish = finish,
    .end = end,
};
