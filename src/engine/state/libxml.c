/* libxml's errors: the list that libxml_use_internal_errors() turns on, and libxml2's own last one. */
#include "engine/compat/libphp.h"
#include "engine/state/kinds.h"

#include <ext/libxml/php_libxml.h>

#include <dlfcn.h>
#include <libxml/xmlerror.h>

static WORKER_LOCAL zend_libxml_globals *libxml;
static WORKER_LOCAL bool baseline_collects;
static WORKER_LOCAL xmlError *last_error;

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
    .adopt = adopt,
    .activate = activate,
    .suspend = stop_collecting_for_now,
    .resume = go_on_collecting,
    .end = end,
    .restore = restore,
};
