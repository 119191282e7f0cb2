#include "engine/tasks/stand_ins.h"

#include <ext/standard/php_incomplete_class.h>

struct copier {
    struct parcel *parcel;
    HashTable copies;    /* of objects and references, by address */
    HashTable originals; /* kept alive, so that no address is used twice */
};

static void copy_value(struct copier *copier, zval *value, zval *copy, unsigned depth);

static zend_ulong address_of(const zval *value)
{
    return (uintptr_t)Z_COUNTED_P(value) / sizeof(void *);
}

static void remember(struct copier *copier, zval *value, zval *copy)
{
    Z_ADDREF_P(zend_hash_next_index_insert(&copier->originals, value));
    Z_ADDREF_P(zend_hash_index_add_new(&copier->copies, address_of(value), copy));
}

static void copy_members(struct copier *copier, HashTable *from, HashTable *to, unsigned depth)
{
    zend_ulong index;
    zend_string *key;
    zval *member;
    ZEND_HASH_FOREACH_KEY_VAL_IND(from, index, key, member)
    {
        /* The code that runs meanwhile may overwrite the member. */
        zval held;
        zval copy;
        ZVAL_COPY(&held, Z_ISREF_P(member) && Z_REFCOUNT_P(member) == 1 ? Z_REFVAL_P(member) : member);
        copy_value(copier, &held, &copy, depth + 1);
        zval_ptr_dtor(&held);
        if (key != NULL)
            zend_hash_update(to, key, &copy);
        else
            zend_hash_index_update(to, index, &copy);
    }
    ZEND_HASH_FOREACH_END();
}

/* A name from __sleep() may be that of a public, a private or a protected property. */
static void pick_property(const zend_class_entry *class, HashTable *properties, zend_string *name, HashTable *picked)
{
    zend_string *keys[] = {
        zend_string_copy(name),
        zend_mangle_property_name(ZSTR_VAL(class->name), ZSTR_LEN(class->name), ZSTR_VAL(name), ZSTR_LEN(name), false),
        zend_mangle_property_name(ZEND_STRL("*"), ZSTR_VAL(name), ZSTR_LEN(name), false),
    };
    bool exists = false;
    for (size_t i = 0; i < ARRAY_LENGTH(keys); i++) {
        zval *value = exists ? NULL : zend_hash_find_ind(properties, keys[i]);
        if (value != NULL && zend_hash_add(picked, keys[i], value) != NULL)
            Z_TRY_ADDREF_P(value);
        exists = exists || zend_hash_exists(properties, keys[i]);
        zend_string_release(keys[i]);
    }
    if (!exists)
        zend_error(E_WARNING, "%s::__sleep() names \"%s\", which is not a property", ZSTR_VAL(class->name),
                   ZSTR_VAL(name));
}

static HashTable *pick_properties(zval *object, HashTable *names)
{
    HashTable *picked = zend_new_array(zend_hash_num_elements(names));
    HashTable *properties = zend_get_properties_for(object, ZEND_PROP_PURPOSE_SERIALIZE);
    zval *entry;
    ZEND_HASH_FOREACH_VAL(names, entry)
    {
        zend_string *name = zval_get_string(entry);
        if (properties != NULL && EG(exception) == NULL)
            pick_property(Z_OBJCE_P(object), properties, name, picked);
        zend_string_release(name);
    }
    ZEND_HASH_FOREACH_END();
    zend_release_properties(properties);
    return picked;
}

/* For zend_release_properties(). May be NULL. */
static HashTable *data_of(zval *object)
{
    zend_class_entry *class = Z_OBJCE_P(object);
    zend_function *chooser = class->__serialize != NULL
                                 ? class->__serialize
                                 : zend_hash_str_find_ptr(&class->function_table, ZEND_STRL("__sleep"));
    if (chooser == NULL)
        return zend_get_properties_for(object, ZEND_PROP_PURPOSE_SERIALIZE);
    zval choice;
    zend_call_known_instance_method_with_0_params(chooser, Z_OBJ_P(object), &choice);
    if (Z_TYPE(choice) == IS_ARRAY && chooser == class->__serialize)
        return Z_ARRVAL(choice);
    if (Z_TYPE(choice) != IS_ARRAY && EG(exception) == NULL)
        zend_type_error("%s::%s() must return an array", ZSTR_VAL(class->name),
                        ZSTR_VAL(chooser->common.function_name));
    HashTable *picked = Z_TYPE(choice) == IS_ARRAY ? pick_properties(object, Z_ARRVAL(choice)) : NULL;
    zval_ptr_dtor(&choice);
    return picked;
}

static void copy_object(struct copier *copier, zval *object, zval *copy, unsigned depth)
{
    zend_class_entry *class = Z_OBJCE_P(object);
    /* These are not written as a list of members. */
    if ((class->ce_flags & ZEND_ACC_ENUM) || (class->serialize != NULL && class->__serialize == NULL)) {
        ZVAL_COPY(copy, object);
        return;
    }
    object_init_ex(copy, PHP_IC_ENTRY);
    php_store_class_name(copy, class->name);
    remember(copier, object, copy);
    HashTable *data = data_of(object);
    if (data != NULL)
        copy_members(copier, data, Z_OBJPROP_P(copy), depth);
    zend_release_properties(data);
}

static void copy_reference(struct copier *copier, zval *reference, zval *copy, unsigned depth)
{
    zval held;
    ZVAL_NEW_REF(copy, &EG(uninitialized_zval));
    remember(copier, reference, copy);
    ZVAL_COPY(&held, Z_REFVAL_P(reference));
    copy_value(copier, &held, Z_REFVAL_P(copy), depth);
    zval_ptr_dtor(&held);
}

static void copy_value(struct copier *copier, zval *value, zval *copy, unsigned depth)
{
    ZVAL_NULL(copy);
    if (EG(exception) != NULL || !parcel_admits(copier->parcel, value, depth))
        return;
    bool is_shared = Z_TYPE_P(value) == IS_OBJECT || Z_ISREF_P(value);
    zval *known = is_shared ? zend_hash_index_find(&copier->copies, address_of(value)) : NULL;
    if (known != NULL) {
        ZVAL_COPY(copy, known);
    } else if (Z_TYPE_P(value) == IS_OBJECT) {
        copy_object(copier, value, copy, depth);
    } else if (Z_ISREF_P(value)) {
        copy_reference(copier, value, copy, depth);
    } else if (Z_TYPE_P(value) == IS_ARRAY && Z_REFCOUNTED_P(value)) {
        array_init_size(copy, zend_hash_num_elements(Z_ARRVAL_P(value)));
        copy_members(copier, Z_ARRVAL_P(value), Z_ARRVAL_P(copy), depth);
    } else {
        ZVAL_COPY(copy, value);
    }
}

void stand_ins_copy(struct parcel *parcel, zval *value, zval *copy)
{
    struct copier copier = {.parcel = parcel};
    zend_hash_init(&copier.copies, 0, NULL, ZVAL_PTR_DTOR, false);
    zend_hash_init(&copier.originals, 0, NULL, ZVAL_PTR_DTOR, false);
    copy_value(&copier, value, copy, 0);
    zend_hash_destroy(&copier.copies);
    zend_hash_destroy(&copier.originals);
}
