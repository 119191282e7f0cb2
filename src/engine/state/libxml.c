/* libxml's errors, both the list and libxml2's own last one, its entity loader and its stream context. */
#include "engine/compat/libphp.h"
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

#include <ext/libxml/php_libxml.h>

#include <dlfcn.h>
#include <libxml/xmlerror.h>

static WORKER_LOCAL zend_libxml_globals *libxml;
static WORKER_LOCAL bool baseline_collects;
static WORKER_LOCAL xmlError *last_error;

static zif_handler php_set_loader;
static zif_handler php_set_context;

/* A request borrows the bootstrap's loader and context, and takes references only when it is about to replace one. */
static WORKER_LOCAL bool is_borrowing;

static void visit_value(zval *value, void (*visit)(zend_refcounted *))
{
    if (Z_REFCOUNTED_P(value))
        visit(Z_COUNTED_P(value));
}

static void visit_references(void (*visit)(zend_refcounted *))
{
    visit_value(&libxml->stream_context, visit);
#if PHP_VERSION_ID >= 80300
    if (libxml->entity_loader_callback.object != NULL)
        visit((zend_refcounted *)libxml->entity_loader_callback.object);
    if (libxml->entity_loader_callback.closure != NULL)
        visit((zend_refcounted *)libxml->entity_loader_callback.closure);
#else
    visit_value(&libxml->entity_loader.callback, visit);
#endif
}

static void add_reference(zend_refcounted *value)
{
    GC_ADDREF(value);
}

static void stop_borrowing(void)
{
    if (!is_borrowing)
        return;
    is_borrowing = false;
    visit_references(add_reference);
#if PHP_VERSION_ID >= 80300
    /* For a loader reached through __call(), PHP also owns a stand-in function. */
    zend_function **function = &libxml->entity_loader_callback.function_handler;
    if (*function != NULL && ((*function)->common.fn_flags & ZEND_ACC_CALL_VIA_TRAMPOLINE)) {
        *function = memcpy(emalloc(sizeof(**function)), *function, sizeof(**function));
        zend_string_addref((*function)->common.function_name);
    }
#endif
}

static ZEND_NAMED_FUNCTION(set_loader)
{
    stop_borrowing();
    php_set_loader(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static ZEND_NAMED_FUNCTION(set_context)
{
    stop_borrowing();
    php_set_context(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void startup(void)
{
    php_set_loader = function_hook("libxml_set_external_entity_loader", set_loader);
    php_set_context = function_hook("libxml_set_streams_context", set_context);
}

/* PHP points libxml2 at its collector exactly while there is a list. Turning it off frees the list. */
static void set_collecting(bool is_on)
{
    zval argument;
    ZVAL_BOOL(&argument, is_on);
    libphp_call("libxml_use_internal_errors", &argument, NULL);
}

static void stop_collecting_for_now(void *saved)
{
    zend_llist *list = libxml->error_list;
    if (list == NULL)
        return;
    libxml->error_list = NULL;
    set_collecting(false);
    libxml->error_list = list;
}

static void go_on_collecting(void *saved)
{
    if (libxml->error_list != NULL)
        set_collecting(true);
}

/* Each thread has its own. The engine does not link the library, since PHP may bring another than the system's. */
static xmlError *find_last_error(void)
{
    xmlError *(*locate)(void) = (xmlError * (*)(void)) dlsym(RTLD_DEFAULT, "__xmlLastError");
    return locate != NULL ? locate() : NULL;
}

static bool adopt(void)
{
    libxml = libphp_module_globals("libxml", sizeof(*libxml));
    if (libxml == NULL)
        return false;
    baseline_collects = libxml->error_list != NULL;
    stop_collecting_for_now(NULL);
    STATE_TRACK_ZEROED(libxml->error_list);
    STATE_TRACK(libxml->stream_context);
    STATE_TRACK(libxml->entity_loader_disabled);
#if PHP_VERSION_ID >= 80300
    STATE_TRACK(libxml->entity_loader_callback);
#else
    STATE_TRACK(libxml->entity_loader);
#endif
    STATE_TRACK(is_borrowing);
    is_borrowing = true;
    last_error = find_last_error();
    if (last_error != NULL)
        STATE_TRACK_ZEROED(*last_error);
    return true;
}

static void activate(void)
{
    if (baseline_collects)
        set_collecting(true);
}

static void end(void)
{
    if (!is_borrowing) {
        visit_references(state_release);
#if PHP_VERSION_ID >= 80300
        zend_release_fcall_info_cache(&libxml->entity_loader_callback);
#endif
    }
    if (last_error == NULL || last_error->code != XML_ERR_OK)
        libphp_call("libxml_clear_errors", NULL, NULL);
    if (libxml->error_list != NULL)
        set_collecting(false);
}

static void restore(void)
{
    go_on_collecting(NULL);
}

const struct state_kind state_libxml = {
    .name = "libxml",
    .is_keepable = true,
    .startup = startup,
    .adopt = adopt,
    .activate = activate,
    .suspend = stop_collecting_for_now,
    .resume = go_on_collecting,
    .end = end,
    .restore = restore,
};
