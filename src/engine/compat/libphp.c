#include "engine/compat/libphp.h"

#include "engine/errors.h"
#include "engine/recycle.h"

#include <zend_constants.h>
#include <zend_exceptions.h>

#include <dlfcn.h>

/* A patch release can add to PHP's globals only at their end. */
#ifdef ZEND_HAS_OOM
#define DELAYED_OOM_OFFSET offsetof(zend_executor_globals, delayed_oom)
static_assert(sizeof(struct delayed_oom) == sizeof(zend_oom_info) && (int)OOM_HANDLING == (int)ZEND_OOM_STATE_HANDLING,
              "PHP's record of a delayed out-of-memory error has changed");
#else
#define DELAYED_OOM_OFFSET sizeof(zend_executor_globals)
#endif

static bool is_as_built;
/* NULL where the libphp that runs reports the error at once. */
static void (*handle_delayed_oom)(void);
static struct delayed_oom never_delayed;

WORKER_LOCAL struct delayed_oom *libphp_delayed_oom = &never_delayed;

const char *libphp_version(void)
{
    return Z_STRVAL_P(zend_get_constant_str(ZEND_STRL("PHP_VERSION")));
}

bool libphp_is_as_built(void)
{
    return is_as_built;
}

/*
 * Past its hard limit PHP would end the process, and with it every other request and thread. This ends the request
 * in the middle of the allocation instead, as releases without that limit do, and trusts the worker no further.
 */
static void on_hard_limit(void)
{
    if (worker.stage == WORKER_ABSENT || worker.is_forked_child)
        return;
    *libphp_delayed_oom = (struct delayed_oom){.state = OOM_NONE};
    zend_set_memory_limit(MAX((size_t)PG(memory_limit), zend_memory_usage(true) + 4 * ZEND_MM_CHUNK_SIZE));
    if (current_request != NULL)
        recycle_now("a request reached PHP's hard memory limit");
    zend_error_noreturn(E_ERROR, "Allowed memory size of " ZEND_LONG_FMT " bytes exhausted", PG(memory_limit));
}

bool libphp_unwinds_by_itself(void)
{
    return libphp_delayed_oom->state == OOM_HANDLING;
}

void libphp_settle_out_of_memory(void)
{
    handle_delayed_oom();
    libphp_delayed_oom->state = OOM_NONE;
}

void libphp_prepare_worker(void)
{
    /* PHP takes a thread's globals from malloc(), and leaves these unset. */
    CG(ast_arena) = NULL;
    zend_update_current_locale();

    char *globals = (char *)&EG(uninitialized_zval) - offsetof(zend_executor_globals, uninitialized_zval);
    if (handle_delayed_oom != NULL)
        libphp_delayed_oom = (struct delayed_oom *)(globals + DELAYED_OOM_OFFSET);
}

void libphp_startup(void)
{
    is_as_built = strcmp(libphp_version(), PHP_VERSION) == 0;
    if (!is_as_built)
        log_warn("The engine was built for another release of PHP. Until it is rebuilt, each fatal error recycles its "
                 "worker",
                 LOG_TEXT("built_for", PHP_VERSION), LOG_TEXT("running", libphp_version()));
    handle_delayed_oom = (void (*)(void))dlsym(RTLD_DEFAULT, "zend_handle_delayed_oom");
    void (**on_hard_exit)(void) = (void (**)(void))dlsym(RTLD_DEFAULT, "zend_on_hard_exit");
    if (on_hard_exit != NULL && handle_delayed_oom != NULL)
        *on_hard_exit = on_hard_limit;
}

zend_string *libphp_permanent_string(struct span text)
{
    static HashTable strings;
    if (zend_hash_num_elements(&strings) == 0)
        zend_hash_init(&strings, 0, NULL, NULL, true);
    zend_string *string = zend_hash_str_find_ptr(&strings, text.data, text.length);
    if (string != NULL)
        return string;
    string = zend_string_init(text.data, text.length, true);
    zend_string_hash_val(string);
    GC_ADD_FLAGS(string, IS_STR_INTERNED | IS_STR_PERMANENT);
    zend_hash_add_new_ptr(&strings, string, string);
    return string;
}

zend_ini_entry *libphp_ini_entry(const char *name)
{
    return zend_hash_str_find_ptr(EG(ini_directives), name, strlen(name));
}

char *libphp_ini_globals(const zend_ini_entry *entry)
{
#ifdef ZTS
    return ts_resource(*(int *)entry->mh_arg2);
#else
    return entry->mh_arg2;
#endif
}

zend_module_entry *libphp_module(const char *name)
{
    return zend_hash_str_find_ptr(&module_registry, name, strlen(name));
}

void *libphp_module_globals(const char *name, size_t size)
{
    zend_module_entry *module = libphp_module(name);
    if (module == NULL || module->globals_size < size)
        return NULL;
#ifdef ZTS
    return ts_resource(*module->globals_id_ptr);
#else
    return module->globals_ptr;
#endif
}

void libphp_call(const char *function, zval *argument, zval *result)
{
    zend_function *found = zend_hash_str_find_ptr(CG(function_table), function, strlen(function));
    if (result != NULL)
        ZVAL_NULL(result);
    if (found == NULL || found->type != ZEND_INTERNAL_FUNCTION)
        return;
    struct error_silence silence = errors_silence();
    zend_call_known_function(found, NULL, NULL, result, argument != NULL, argument, NULL);
    errors_unsilence(silence);
}

void libphp_adopt_fiber_stack(zend_fiber_context *context)
{
#ifdef ZEND_CHECK_STACK_LIMIT
    EG(stack_base) = zend_fiber_stack_base(context->stack);
    EG(stack_limit) = zend_fiber_stack_limit(context->stack);
#endif
}

bool libphp_is_memory_error(const zend_string *message)
{
    return strncmp(ZSTR_VAL(message), ZEND_STRL("Allowed memory size of ")) == 0 ||
           strncmp(ZSTR_VAL(message), ZEND_STRL("Out of memory")) == 0;
}
