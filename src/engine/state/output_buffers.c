/* The buffers that php.ini opens for each request, and the flush of all buffers at its end. */
#include "engine/compat/libphp.h"
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

/* ext/zlib installs no header. These are its variables; their size is checked. */
struct zlib_globals {
    zend_long output_compression;
    zend_long output_compression_level;
    char *output_handler;
    void *ob_gzhandler;
    zend_long output_compression_default;
    bool handler_registered;
    int compression_coding;
};

static zif_handler php_flush_function;

static WORKER_LOCAL zend_module_entry *zlib;
static WORKER_LOCAL struct zlib_globals *zlib_globals;

/* The buffer that output_buffering opened. Only ever compared, since the script may have closed it. */
static WORKER_LOCAL const php_output_handler *ini_buffer;

/* That buffer is not the script's, and would hold back what the script asks to send. */
static ZEND_NAMED_FUNCTION(flush_output)
{
    if (OG(active) != NULL && OG(active) == ini_buffer && OG(active)->level == 0 && OG(running) == NULL &&
        OG(active)->size == (PG(output_buffering) > 1 ? (size_t)PG(output_buffering) : 0))
        php_output_flush();
    php_flush_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void startup(void)
{
    php_flush_function = function_hook("flush", flush_output);
}

static bool adopt(void)
{
    STATE_TRACK_ZEROED(ini_buffer);
    zlib_globals = libphp_module_globals("zlib", sizeof(struct zlib_globals));
    if (zlib_globals != NULL && libphp_module("zlib")->globals_size == sizeof(struct zlib_globals)) {
        zlib = libphp_module("zlib");
        STATE_TRACK_ZEROED(zlib_globals->ob_gzhandler);
        STATE_TRACK_ZEROED(zlib_globals->handler_registered);
        STATE_TRACK_ZEROED(zlib_globals->compression_coding);
    }
    return true;
}

static void activate(void)
{
    if (current_request->chore != NULL)
        return;
    if (PG(output_handler) != NULL && PG(output_handler)[0] != '\0') {
        zval name;
        ZVAL_STRING(&name, PG(output_handler));
        php_output_start_user(&name, 0, PHP_OUTPUT_HANDLER_STDFLAGS);
        zval_ptr_dtor(&name);
    } else if (PG(output_buffering) != 0) {
        php_output_start_user(NULL, PG(output_buffering) > 1 ? (size_t)PG(output_buffering) : 0,
                              PHP_OUTPUT_HANDLER_STDFLAGS);
        ini_buffer = OG(active);
    }
    if (zlib != NULL && zlib_globals->output_compression_default != 0)
        zlib->request_startup_func(zlib->type, zlib->module_number);
}

static void finish(void)
{
    /* A handler that died is still marked as running, and PHP would refuse to touch the buffers. */
    if (OG(running) == NULL)
        php_output_end_all();
}

static void end(void)
{
    if (zlib != NULL && zlib_globals->ob_gzhandler != NULL)
        zlib->request_shutdown_func(zlib->type, zlib->module_number);
}

const struct state_kind state_output_buffers = {
    .name = "output_buffers",
    .startup = startup,
    .adopt = adopt,
    .activate = activate,
    .finish = finish,
    .end = end,
};
