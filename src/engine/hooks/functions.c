#include "engine/hooks/functions.h"

#include "engine/compat/opcache.h"
#include "engine/request.h"

#include <zend_exceptions.h>

#define MAX_REFUSED_SUSPENDS 32

static zif_handler replace_handler(HashTable *table, const char *name, zif_handler replacement)
{
    zend_internal_function *function = zend_hash_str_find_ptr(table, name, strlen(name));
    if (function == NULL || function->type != ZEND_INTERNAL_FUNCTION)
        return NULL;
    zif_handler original = function->handler;
    function->handler = replacement;
    return original;
}

zif_handler function_hook(const char *name, zif_handler replacement)
{
    return replace_handler(CG(function_table), name, replacement);
}

zif_handler method_hook(zend_class_entry *class, const char *name, zif_handler replacement)
{
    return replace_handler(&class->function_table, name, replacement);
}

static zif_handler php_fiber_suspend;

static ZEND_NAMED_FUNCTION(suspend_fiber)
{
    struct request *request = current_request;
    if (request == NULL || worker.is_classic || EG(active_fiber) != NULL) {
        php_fiber_suspend(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    } else if (++request->refused_suspends <= MAX_REFUSED_SUSPENDS) {
        zend_throw_error(zend_hash_str_find_ptr(CG(class_table), ZEND_STRL("fibererror")),
                         "Cannot suspend an OxPHP request fiber: the server drives it, not the caller");
    } else {
        request->outcome.failure = "fiber refused to park";
        zend_throw_graceful_exit();
    }
}

static zif_handler php_opcache_reset;

static ZEND_NAMED_FUNCTION(reset_opcache)
{
    php_opcache_reset(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    if (Z_TYPE_P(return_value) == IS_TRUE && worker.stage == WORKER_IN_LOOP)
        opcache_check_restart();
}

/* These keep their work in variables that are the worker's, and can call back into the script. */
static struct {
    const char *class;
    const char *name;
    zif_handler original;
} unparkable[] = {
    {NULL, "array_multisort", NULL}, {NULL, "request_parse_body", NULL}, {NULL, "collator_sort", NULL},
    {NULL, "collator_asort", NULL},  {"collator", "sort", NULL},         {"collator", "asort", NULL},
    {"soapserver", "handle", NULL},
};

static ZEND_NAMED_FUNCTION(call_without_parking)
{
    size_t i = 0;
    while (strcmp(ZSTR_VAL(EX(func)->common.function_name), unparkable[i].name) != 0)
        i++;
    struct request *request = current_request;
    if (request != NULL)
        request->no_park_depth++;
    unparkable[i].original(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    if (request != NULL)
        request->no_park_depth--;
}

static void hook_unparkable(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(unparkable); i++) {
        const char *class_key = unparkable[i].class;
        if (class_key == NULL) {
            unparkable[i].original = function_hook(unparkable[i].name, call_without_parking);
            continue;
        }
        zend_class_entry *class = zend_hash_str_find_ptr(CG(class_table), class_key, strlen(class_key));
        if (class != NULL)
            unparkable[i].original = method_hook(class, unparkable[i].name, call_without_parking);
    }
}

void function_hooks_startup(void)
{
    php_fiber_suspend = method_hook(zend_ce_fiber, "suspend", suspend_fiber);
    php_opcache_reset = function_hook("opcache_reset", reset_opcache);
    hook_unparkable();
}
