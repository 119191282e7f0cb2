#include "engine/tasks/exceptions.h"

#include "engine/api/signatures.h"

#include <zend_exceptions.h>

zend_class_entry *async_exception_class;
static zend_class_entry *timeout_class;
static zend_class_entry *aggregate_class;

void async_throw(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    zend_string *message = zend_vstrpprintf(0, format, arguments);
    va_end(arguments);
    zend_throw_exception(async_exception_class, ZSTR_VAL(message), 0);
    zend_string_release(message);
}

void async_exception_create(zval *exception, struct span message)
{
    object_init_ex(exception, async_exception_class);
    zend_update_property_stringl(zend_ce_exception, Z_OBJ_P(exception), ZEND_STRL("message"), message.data,
                                 message.length);
}

static void throw_with(zend_class_entry *class, zend_string *message, zval *errors_by_id, zval *cancelled_ids)
{
    zval exception;
    object_init_ex(&exception, class);
    zend_update_property_str(zend_ce_exception, Z_OBJ(exception), ZEND_STRL("message"), message);
    zend_string_release(message);
    if (errors_by_id != NULL)
        zend_update_property(class, Z_OBJ(exception), ZEND_STRL("errors"), errors_by_id);
    if (cancelled_ids != NULL)
        zend_update_property(class, Z_OBJ(exception), ZEND_STRL("cancelled"), cancelled_ids);
    zend_throw_exception_object(&exception);
}

void async_throw_timeout(zend_string *message, zval *errors_by_id, zval *cancelled_ids)
{
    throw_with(timeout_class, message, errors_by_id, cancelled_ids);
}

void async_throw_aggregate(zend_string *message, zval *errors_by_id)
{
    throw_with(aggregate_class, message, errors_by_id, NULL);
}

static void return_property(const char *name, INTERNAL_FUNCTION_PARAMETERS)
{
    ZEND_PARSE_PARAMETERS_NONE();
    zval temporary;
    RETURN_COPY_DEREF(
        zend_read_property(EX(func)->common.scope, Z_OBJ_P(ZEND_THIS), name, strlen(name), false, &temporary));
}

static ZEND_NAMED_FUNCTION(get_errors_by_id)
{
    return_property("errors", INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static ZEND_NAMED_FUNCTION(get_cancelled_ids)
{
    return_property("cancelled", INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void list_errors(bool wants_ids, INTERNAL_FUNCTION_PARAMETERS)
{
    zval by_id = {0};
    return_property("errors", execute_data, &by_id);
    if (Z_TYPE(by_id) != IS_ARRAY)
        return;
    array_init(return_value);
    zend_ulong id;
    zval *error;
    ZEND_HASH_FOREACH_NUM_KEY_VAL(Z_ARRVAL(by_id), id, error)
    {
        if (wants_ids) {
            add_next_index_long(return_value, (zend_long)id);
        } else {
            Z_TRY_ADDREF_P(error);
            add_next_index_zval(return_value, error);
        }
    }
    ZEND_HASH_FOREACH_END();
    zval_ptr_dtor(&by_id);
}

static ZEND_NAMED_FUNCTION(get_errors)
{
    list_errors(false, INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static ZEND_NAMED_FUNCTION(get_failed_ids)
{
    list_errors(true, INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

// clang-format off
static const zend_function_entry timeout_methods[] = {
    ZEND_FENTRY(getPartialErrors, get_errors_by_id, returns_array, ZEND_ACC_PUBLIC)
    ZEND_FENTRY(getCancelledPromiseIds, get_cancelled_ids, returns_array, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};

static const zend_function_entry aggregate_methods[] = {
    ZEND_FENTRY(getErrors, get_errors, returns_array, ZEND_ACC_PUBLIC)
    ZEND_FENTRY(getErrorMap, get_errors_by_id, returns_array, ZEND_ACC_PUBLIC)
    ZEND_FENTRY(getPromiseIds, get_failed_ids, returns_array, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
// clang-format on

static zend_class_entry *register_class(const char *name, const zend_function_entry *methods, zend_class_entry *parent)
{
    zend_class_entry class;
    INIT_CLASS_ENTRY_EX(class, name, strlen(name), methods);
    return zend_register_internal_class_ex(&class, parent);
}

static void declare_array(zend_class_entry *class, const char *name)
{
    zval empty;
    ZVAL_EMPTY_ARRAY(&empty);
    zend_string *key = zend_string_init_interned(name, strlen(name), true);
    zend_declare_typed_property(class, key, &empty, ZEND_ACC_PRIVATE, NULL,
                                (zend_type)ZEND_TYPE_INIT_MASK(MAY_BE_ARRAY));
    zend_string_release(key);
}

void async_register_exceptions(void)
{
    async_exception_class = register_class("OxPHP\\Async\\AsyncException", NULL, zend_ce_exception);
    timeout_class = register_class("OxPHP\\Async\\TimeoutException", timeout_methods, async_exception_class);
    aggregate_class = register_class("OxPHP\\Async\\AggregateAsyncException", aggregate_methods, async_exception_class);
    register_class("OxPHP\\Async\\BorrowException", NULL, zend_ce_exception);
    declare_array(timeout_class, "errors");
    declare_array(timeout_class, "cancelled");
    declare_array(aggregate_class, "errors");
}
