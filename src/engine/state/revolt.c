/*
 * Revolt, and so AMPHP, keeps one event loop and one stand-in for the main fiber in static properties, and two requests
 * cannot both be "main". Each request gets its own. A loop that the bootstrap made has the bootstrap's watchers, so it
 * is lent to one request at a time.
 */
#include "engine/compat/libphp.h"
#include "engine/recycle.h"
#include "engine/state/kinds.h"

enum {
    DRIVER,
    MAIN_FIBER,
    STATIC_COUNT
};

static struct {
    zend_string *class_key;
    zend_string *property;
    uint8_t empty_type;
} statics[STATIC_COUNT];

static WORKER_LOCAL zval bootstrap_values[STATIC_COUNT];
static WORKER_LOCAL bool is_driver_lent;
static WORKER_LOCAL bool has_borrowed_driver;

static void startup(void)
{
    statics[DRIVER].class_key = libphp_permanent_string(SPAN("revolt\\eventloop"));
    statics[DRIVER].property = libphp_permanent_string(SPAN("driver"));
    statics[DRIVER].empty_type = IS_UNDEF;
    statics[MAIN_FIBER].class_key = libphp_permanent_string(SPAN("revolt\\eventloop\\fiberlocal"));
    statics[MAIN_FIBER].property = libphp_permanent_string(SPAN("mainFiber"));
    statics[MAIN_FIBER].empty_type = IS_NULL;
}

/* NULL until the application has loaded and used the class. */
static zval *find(size_t which)
{
    zval *entry = zend_hash_find_known_hash(EG(class_table), statics[which].class_key);
    if (entry == NULL || Z_CE_P(entry)->default_static_members_count == 0 || CE_STATIC_MEMBERS(Z_CE_P(entry)) == NULL)
        return NULL;
    zend_property_info *info = zend_hash_find_ptr(&Z_CE_P(entry)->properties_info, statics[which].property);
    return info != NULL && (info->flags & ZEND_ACC_STATIC) ? &CE_STATIC_MEMBERS(Z_CE_P(entry))[info->offset] : NULL;
}

static void take(void *values)
{
    for (size_t i = 0; i < STATIC_COUNT; i++) {
        zval *property = find(i);
        zval *value = (zval *)values + i;
        ZVAL_UNDEF(value);
        if (property != NULL && Z_TYPE_P(property) == IS_OBJECT) {
            ZVAL_COPY_VALUE(value, property);
            Z_TYPE_INFO_P(property) = statics[i].empty_type;
        }
    }
}

static void put(void *values)
{
    for (size_t i = 0; i < STATIC_COUNT; i++) {
        if (!Z_ISUNDEF(((zval *)values)[i]))
            ZVAL_COPY_VALUE(find(i), (zval *)values + i);
    }
}

static bool adopt(void)
{
    STATE_TRACK(has_borrowed_driver);
    take(bootstrap_values);
    return true;
}

static void begin(void)
{
    if (Z_ISUNDEF(bootstrap_values[DRIVER]) || is_driver_lent)
        return;
    ZVAL_COPY(find(DRIVER), &bootstrap_values[DRIVER]);
    is_driver_lent = true;
    has_borrowed_driver = true;
}

/* Whether exit, a timeout or a fatal error tore through the loop. It then takes "main" for suspended, for ever. */
static bool is_broken(zend_object *driver)
{
    zend_class_entry *base = driver->ce;
    while (base->parent != NULL)
        base = base->parent;
    const zend_property_info *info = zend_hash_str_find_ptr(&base->properties_info, ZEND_STRL("fiber"));
    const zval *value = info != NULL && !(info->flags & ZEND_ACC_STATIC) ? OBJ_PROP(driver, info->offset) : NULL;
    return value != NULL && Z_TYPE_P(value) == IS_OBJECT && Z_OBJCE_P(value) == zend_ce_fiber &&
           (((zend_fiber *)Z_OBJ_P(value))->flags & (ZEND_FIBER_FLAG_THREW | ZEND_FIBER_FLAG_BAILOUT));
}

static void end(void)
{
    zval values[STATIC_COUNT] = {0};
    take(values);
    if (has_borrowed_driver) {
        is_driver_lent = is_broken(Z_OBJ(bootstrap_values[DRIVER]));
        if (is_driver_lent)
            recycle_now("a request ended inside the bootstrap's event loop");
    }
    for (size_t i = 0; i < STATIC_COUNT; i++) {
        /* A loop refers to itself, so it is the cycle collector that frees it, with its destructors. */
        if (!Z_ISUNDEF(values[i]))
            state_release(Z_COUNTED(values[i]));
    }
}

static void restore(void)
{
    put(bootstrap_values);
}

const struct state_kind state_revolt = {
    .name = "revolt",
    .is_keepable = true,
    .saved_size = sizeof(zval[STATIC_COUNT]),
    .startup = startup,
    .adopt = adopt,
    .begin = begin,
    .suspend = take,
    .resume = put,
    .end = end,
    .restore = restore,
};
