#include "engine/state/session_storage.h"

#include "engine/compat/libphp.h"
#include "engine/hooks/functions.h"
#include "engine/request.h"

#include <zend_weakrefs.h>

static zend_class_entry *handler_class;
static zif_handler php_open_method;

static WORKER_LOCAL ZEND_INI_MH((*php_on_path_change));

/* By handler object, and an entry goes with its object. They live on the worker's heap, and end with it. */
static WORKER_LOCAL HashTable paths;
static WORKER_LOCAL HashTable modules;

/* The handler whose constructor called the built-in function that now runs, if one did so in a request. */
static zend_object *handler_under_construction(void)
{
    const zend_execute_data *call = EG(current_execute_data);
    const zend_execute_data *caller = call != NULL && current_request != NULL ? call->prev_execute_data : NULL;
    if (caller == NULL || caller->func == NULL || !(caller->func->common.fn_flags & ZEND_ACC_CTOR) ||
        Z_TYPE(caller->This) != IS_OBJECT)
        return NULL;
    return instanceof_function(Z_OBJCE(caller->This), handler_class) ? Z_OBJ(caller->This) : NULL;
}

static void remember(HashTable *choices, zend_object *handler, zval *choice)
{
    zend_weakrefs_hash_del(choices, handler);
    zend_weakrefs_hash_add(choices, handler, choice);
}

static ZEND_INI_MH(on_path_change)
{
    int result = php_on_path_change(entry, new_value, mh_arg1, mh_arg2, mh_arg3, stage);
    zend_object *handler = result == SUCCESS && stage == ZEND_INI_STAGE_RUNTIME ? handler_under_construction() : NULL;
    if (handler != NULL && new_value != NULL) {
        zval path;
        ZVAL_STR_COPY(&path, new_value);
        remember(&paths, handler, &path);
    }
    return result;
}

void session_storage_note_module(const ps_module *module)
{
    zend_object *handler = handler_under_construction();
    if (handler != NULL) {
        zval pointer;
        ZVAL_PTR(&pointer, (void *)module);
        remember(&modules, handler, &pointer);
    }
}

/* A path that this request set, or that the subclass passes of its own accord, wins as it would under FPM. */
static bool is_baseline_path(const zval *given)
{
    const zend_ini_entry *entry = libphp_ini_entry("session.save_path");
    return !entry->modified && Z_TYPE_P(given) == IS_STRING &&
           zend_string_equals(Z_STR_P(given), entry->value != NULL ? entry->value : ZSTR_EMPTY_ALLOC());
}

static ZEND_NAMED_FUNCTION(open_chosen_storage)
{
    if (current_request != NULL && !worker.is_classic && ZEND_NUM_ARGS() > 0) {
        zend_ulong key = zend_object_to_weakref_key(Z_OBJ_P(ZEND_THIS));
        const zval *path = zend_hash_index_find(&paths, key);
        zval *given = ZEND_CALL_ARG(execute_data, 1);
        if (path != NULL && is_baseline_path(given)) {
            zval_ptr_dtor_str(given);
            ZVAL_COPY(given, path);
        }
        const ps_module *module = zend_hash_index_find_ptr(&modules, key);
        if (module != NULL && PS(mod_data) == NULL)
            PS(default_mod) = module;
    }
    php_open_method(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

void session_storage_startup(void)
{
    handler_class = zend_hash_str_find_ptr(CG(class_table), ZEND_STRL("sessionhandler"));
    if (handler_class != NULL)
        php_open_method = method_hook(handler_class, "open", open_chosen_storage);
}

void session_storage_prepare_worker(void)
{
    zend_hash_init(&paths, 0, NULL, ZVAL_PTR_DTOR, false);
    zend_hash_init(&modules, 0, NULL, NULL, false);
    zend_ini_entry *entry = libphp_ini_entry("session.save_path");
    php_on_path_change = entry->on_modify;
    entry->on_modify = on_path_change;
}
