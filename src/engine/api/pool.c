/* Yoke\Pool, and the exception of pools and shared connections. */
#include "engine/connections/pool.h"
#include "base/clock.h"
#include "engine/api/api.h"
#include "engine/api/signatures.h"

#include <ext/spl/spl_exceptions.h>
#include <zend_exceptions.h>

static zend_object_handlers pool_handlers;

static struct pool *pool_in(zend_object *object)
{
    return CONTAINER_OF(object, struct pool, object);
}

static ZEND_METHOD(Pool, __construct)
{
    zend_fcall_info factory;
    zend_fcall_info_cache cache;
    zend_long size;
    double max_idle_seconds = 60;
    ZEND_PARSE_PARAMETERS_START(2, 3)
    Z_PARAM_FUNC(factory, cache)
    Z_PARAM_LONG(size)
    Z_PARAM_OPTIONAL
    Z_PARAM_DOUBLE(max_idle_seconds)
    ZEND_PARSE_PARAMETERS_END();
    struct pool *pool = pool_in(Z_OBJ_P(ZEND_THIS));
    if (size < 1)
        zend_argument_value_error(2, "must be greater than 0");
    else if (!(max_idle_seconds > 0))
        zend_argument_value_error(3, "must be greater than 0");
    else if (!Z_ISUNDEF(pool->factory))
        zend_throw_error(NULL, "A pool cannot be constructed twice");
    else
        pool_open(pool, &factory.function_name, (size_t)size,
                  max_idle_seconds < 1e9 ? (uint64_t)(max_idle_seconds * 1e9) : CLOCK_NEVER);
}

static ZEND_METHOD(Pool, get)
{
    ZEND_PARSE_PARAMETERS_NONE();
    struct pool *pool = pool_in(Z_OBJ_P(ZEND_THIS));
    if (Z_ISUNDEF(pool->factory))
        zend_throw_error(NULL, "The pool was not constructed");
    else
        pool_get(pool, return_value);
}

static ZEND_METHOD(Pool, release)
{
    ZEND_PARSE_PARAMETERS_NONE();
    pool_release(pool_in(Z_OBJ_P(ZEND_THIS)));
}

// clang-format off
ZEND_BEGIN_ARG_INFO_EX(constructor_signature, 0, 0, 2)
    ZEND_ARG_TYPE_INFO(0, factory, IS_CALLABLE, 0)
    ZEND_ARG_TYPE_INFO(0, size, IS_LONG, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, maxIdleSeconds, IS_DOUBLE, 0, "60.0")
ZEND_END_ARG_INFO()
SIGNATURE_RETURNING(returns_mixed, IS_MIXED)

static const zend_function_entry pool_methods[] = {
    ZEND_ME(Pool, __construct, constructor_signature, ZEND_ACC_PUBLIC)
    ZEND_ME(Pool, get, returns_mixed, ZEND_ACC_PUBLIC)
    ZEND_ME(Pool, release, returns_void, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
// clang-format on

static zend_object *create_pool(zend_class_entry *class)
{
    struct pool *pool = zend_object_alloc(sizeof(*pool), class);
    memset(pool, 0, offsetof(struct pool, object));
    zend_object_std_init(&pool->object, class);
    pool->object.handlers = &pool_handlers;
    return &pool->object;
}

static void free_pool(zend_object *object)
{
    pool_close(pool_in(object));
    zend_object_std_dtor(object);
}

static HashTable *list_values(zend_object *object, zval **table, int *count)
{
    zend_get_gc_buffer *values = zend_get_gc_buffer_create();
    pool_list_values(pool_in(object), values);
    zend_get_gc_buffer_use(values, table, count);
    return NULL;
}

void api_register_pool_classes(void)
{
    zend_class_entry class;
    INIT_CLASS_ENTRY(class, "Yoke\\Pool", pool_methods);
    zend_class_entry *pool_class = zend_register_internal_class(&class);
    pool_class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    pool_class->create_object = create_pool;
    pool_handlers = std_object_handlers;
    pool_handlers.offset = offsetof(struct pool, object);
    pool_handlers.free_obj = free_pool;
    pool_handlers.get_gc = list_values;
    pool_handlers.clone_obj = NULL;

    INIT_CLASS_ENTRY(class, "Yoke\\ConnectionException", NULL);
    lock_exception_class = zend_register_internal_class_ex(&class, spl_ce_RuntimeException);
    lock_exception_class->ce_flags |= ZEND_ACC_FINAL;
}
