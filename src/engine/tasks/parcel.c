#include "engine/tasks/parcel.h"

#include "base/memory.h"
#include "base/pages.h"
#include "channel/tasks.h"
#include "engine/graveyard.h"
#include "engine/tasks/exceptions.h"
#include "engine/tasks/stand_ins.h"

#include <ext/standard/php_incomplete_class.h>
#include <ext/standard/php_var.h>
#include <zend_enum.h>
#include <zend_smart_str.h>

#include <inttypes.h>

/* The walks below recurse on a fiber's stack. An array that holds itself ends here too. */
#define MAX_DEPTH 512
#define FIRST_CAPACITY 1024
#define NO_STRING UINT64_MAX

static void fail(struct parcel *parcel, enum parcel_fault fault, const char *culprit)
{
    if (parcel->fault != PARCEL_SOUND)
        return;
    parcel->fault = fault;
    parcel->culprit = culprit;
}

void parcel_put(struct parcel *parcel, const void *bytes, size_t length)
{
    if (length > engine.setup.worker.async_max_payload_bytes - parcel->length)
        fail(parcel, PARCEL_TOO_LARGE, NULL);
    if (parcel->fault != PARCEL_SOUND || length == 0)
        return;
    if (length > parcel->capacity - parcel->length) {
        parcel->capacity = MAX(parcel->length + length + FIRST_CAPACITY, 2 * parcel->capacity);
        char *bytes = memory_require(pages_allocate(parcel->capacity));
        if (parcel->bytes != NULL)
            memcpy(bytes, parcel->bytes, parcel->length);
        free(parcel->bytes);
        parcel->bytes = bytes;
    }
    memcpy(parcel->bytes + parcel->length, bytes, length);
    parcel->length += length;
}

/* A parcel begins with the offset of its objects, or 0. */
void parcel_begin(struct parcel *parcel)
{
    parcel_put(parcel, &(uint64_t){0}, sizeof(uint64_t));
}

void parcel_put_string(struct parcel *parcel, const zend_string *text)
{
    uint64_t length = text != NULL ? ZSTR_LEN(text) : NO_STRING;
    PARCEL_PUT(parcel, length);
    if (text != NULL)
        parcel_put(parcel, ZSTR_VAL(text), length);
}

zend_string *parcel_take_string(struct parcel_reader *reader)
{
    uint64_t length;
    PARCEL_TAKE(reader, length);
    if (length == NO_STRING)
        return NULL;
    reader->next += length;
    return zend_string_init_fast(reader->next - length, length);
}

struct search {
    HashTable seen;
    bool (*is_opaque)(const zend_class_entry *class);
    bool (*is_wanted)(const zval *value);
    bool is_too_deep;
    bool has_passed_over_data;
};

static zval *find_within(struct search *search, zval *value, unsigned depth)
{
    ZVAL_DEREF(value);
    if (search->is_wanted(value))
        return value;
    if (Z_TYPE_P(value) == IS_OBJECT && search->is_opaque(Z_OBJCE_P(value))) {
        search->has_passed_over_data |= !(Z_OBJCE_P(value)->ce_flags & ZEND_ACC_ENUM);
        return NULL;
    }
    if (!Z_COLLECTABLE_P(value) ||
        zend_hash_index_add_empty_element(&search->seen, (uintptr_t)Z_COUNTED_P(value) / sizeof(void *)) == NULL)
        return NULL;
    search->is_too_deep |= depth > MAX_DEPTH;
    if (search->is_too_deep)
        return NULL;
    HashTable *members = Z_TYPE_P(value) == IS_ARRAY ? Z_ARRVAL_P(value) : zend_std_get_properties(Z_OBJ_P(value));
    zval *member;
    ZEND_HASH_FOREACH_VAL_IND(members, member)
    {
        zval *found = find_within(search, member, depth + 1);
        if (found != NULL)
            return found;
    }
    ZEND_HASH_FOREACH_END();
    return NULL;
}

static zval *find(struct search *search, zval *value)
{
    zend_hash_init(&search->seen, 0, NULL, NULL, false);
    zval *found = find_within(search, value, 0);
    zend_hash_destroy(&search->seen);
    return found;
}

static bool chooses_its_own_data(const zend_class_entry *class)
{
    return class->__serialize != NULL || class->serialize != NULL || (class->ce_flags & ZEND_ACC_ENUM) ||
           zend_hash_str_exists(&class->function_table, ZEND_STRL("__sleep"));
}

static bool is_unsendable(const zval *value)
{
    return Z_TYPE_P(value) == IS_RESOURCE ||
           (Z_TYPE_P(value) == IS_OBJECT && !(Z_OBJCE_P(value)->ce_flags & ZEND_ACC_ENUM) &&
            (Z_OBJCE_P(value)->ce_flags & (ZEND_ACC_NOT_SERIALIZABLE | ZEND_ACC_ANON_CLASS)));
}

static void refuse(struct parcel *parcel, zval *value)
{
    if (Z_TYPE_P(value) == IS_RESOURCE) {
        const char *type = zend_rsrc_list_get_rsrc_type(Z_RES_P(value));
        fail(parcel, PARCEL_RESOURCE, type != NULL ? type : "closed");
    } else {
        parcel->is_culprit_serializable = !is_unsendable(value);
        fail(parcel, PARCEL_OBJECT, ZSTR_VAL(Z_OBJCE_P(value)->name));
    }
}

bool parcel_admits(struct parcel *parcel, zval *value, unsigned depth)
{
    if (is_unsendable(value))
        refuse(parcel, value);
    else if (depth > MAX_DEPTH && Z_COLLECTABLE_P(value))
        fail(parcel, PARCEL_TOO_DEEP, NULL);
    return parcel->fault == PARCEL_SOUND;
}

static void put_object(struct parcel *parcel, zval *object)
{
    if (engine.setup.async_bootstrap[0] == '\0' || is_unsendable(object)) {
        refuse(parcel, object);
        return;
    }
    if (parcel->objects == NULL)
        parcel->objects = zend_new_array(0);
    uint32_t handle = Z_OBJ_HANDLE_P(object);
    if (zend_hash_index_add(parcel->objects, handle, object) != NULL)
        Z_ADDREF_P(object);
    PARCEL_PUT(parcel, handle);
}

static void put_value(struct parcel *parcel, zval *value, unsigned depth);

static void put_array(struct parcel *parcel, HashTable *array, unsigned depth)
{
    uint32_t count = zend_hash_num_elements(array);
    bool is_list = zend_array_is_list(array);
    PARCEL_PUT(parcel, count);
    PARCEL_PUT(parcel, is_list);
    zend_ulong index;
    zend_string *key;
    zval *element;
    ZEND_HASH_FOREACH_KEY_VAL(array, index, key, element)
    {
        if (parcel->fault != PARCEL_SOUND)
            return;
        if (!is_list)
            parcel_put_string(parcel, key);
        if (!is_list && key == NULL)
            PARCEL_PUT(parcel, index);
        put_value(parcel, element, depth + 1);
    }
    ZEND_HASH_FOREACH_END();
}

static void take_array(struct parcel_reader *reader, zval *value)
{
    uint32_t count;
    bool is_list;
    PARCEL_TAKE(reader, count);
    PARCEL_TAKE(reader, is_list);
    array_init_size(value, count);
    for (zend_ulong i = 0; i < count; i++) {
        zend_ulong index = i;
        zend_string *key = is_list ? NULL : parcel_take_string(reader);
        if (!is_list && key == NULL)
            PARCEL_TAKE(reader, index);
        /* Filled in place, so that all is owned by someone if memory runs out. */
        zval *element = key != NULL ? zend_hash_add_new(Z_ARRVAL_P(value), key, &EG(uninitialized_zval))
                                    : zend_hash_index_add_new(Z_ARRVAL_P(value), index, &EG(uninitialized_zval));
        if (key != NULL)
            zend_string_release_ex(key, false);
        parcel_take_value(reader, element);
    }
}

/* A constant expression that PHP has yet to evaluate: the default of a parameter, or of a static variable. */
struct expression_node {
    zend_ast_kind kind;
    zend_ast_attr attr;
    uint32_t children;
};

static bool holds_value(zend_ast_kind kind)
{
    return kind == ZEND_AST_ZVAL || kind == ZEND_AST_CONSTANT;
}

static void put_expression(struct parcel *parcel, zend_ast *ast, unsigned depth)
{
    bool exists = ast != NULL;
    PARCEL_PUT(parcel, exists);
    if (!exists)
        return;
    struct expression_node node = {ast->kind, ast->attr, 0};
    if (holds_value(ast->kind)) {
        PARCEL_PUT(parcel, node);
        put_value(parcel, &((zend_ast_zval *)ast)->val, depth + 1);
    } else if (zend_ast_is_special(ast) || ast->kind == ZEND_AST_CALLABLE_CONVERT || depth > MAX_DEPTH) {
        fail(parcel, PARCEL_EXPRESSION, NULL);
    } else {
        zend_ast_list *list = zend_ast_is_list(ast) ? zend_ast_get_list(ast) : NULL;
        zend_ast **children = list != NULL ? list->child : ast->child;
        node.children = list != NULL ? list->children : zend_ast_get_num_children(ast);
        PARCEL_PUT(parcel, node);
        for (uint32_t i = 0; i < node.children; i++)
            put_expression(parcel, children[i], depth + 1);
    }
}

static zend_ast *take_expression(struct parcel_reader *reader, zend_arena **arena)
{
    bool exists;
    struct expression_node node;
    PARCEL_TAKE(reader, exists);
    if (!exists)
        return NULL;
    PARCEL_TAKE(reader, node);
    zend_ast *ast = zend_arena_calloc(arena, 1, sizeof(zend_ast_zval) + node.children * sizeof(zend_ast *));
    ast->kind = node.kind;
    ast->attr = node.attr;
    zend_ast **children = ast->child;
    if (holds_value(node.kind)) {
        parcel_take_value(reader, &((zend_ast_zval *)ast)->val);
    } else if (zend_ast_is_list(ast)) {
        zend_ast_get_list(ast)->children = node.children;
        children = zend_ast_get_list(ast)->child;
    }
    for (uint32_t i = 0; i < node.children; i++)
        children[i] = take_expression(reader, arena);
    return ast;
}

static void take_constant_expression(struct parcel_reader *reader, zval *value)
{
    zend_arena *arena = zend_arena_create(FIRST_CAPACITY);
    zend_ast *ast = take_expression(reader, &arena);
    ZVAL_AST(value, zend_ast_copy(ast));
    zend_ast_destroy(ast);
    zend_arena_destroy(arena);
}

static void put_value(struct parcel *parcel, zval *value, unsigned depth)
{
    ZVAL_DEREF(value);
    uint8_t type = Z_TYPE_P(value);
    PARCEL_PUT(parcel, type);
    if (type == IS_LONG || type == IS_DOUBLE)
        PARCEL_PUT(parcel, value->value);
    else if (type == IS_STRING)
        parcel_put_string(parcel, Z_STR_P(value));
    else if (type == IS_ARRAY && depth >= MAX_DEPTH)
        fail(parcel, PARCEL_TOO_DEEP, NULL);
    else if (type == IS_ARRAY)
        put_array(parcel, Z_ARRVAL_P(value), depth);
    else if (type == IS_OBJECT)
        put_object(parcel, value);
    else if (type == IS_RESOURCE)
        refuse(parcel, value);
    else if (type == IS_CONSTANT_AST)
        put_expression(parcel, Z_ASTVAL_P(value), depth);
}

void parcel_put_value(struct parcel *parcel, zval *value)
{
    uint32_t objects_before = parcel->objects != NULL ? zend_hash_num_elements(parcel->objects) : 0;
    put_value(parcel, value, 0);
    if (parcel->fault != PARCEL_SOUND || parcel->objects == NULL ||
        zend_hash_num_elements(parcel->objects) == objects_before)
        return;
    /* serialize() would quietly turn a resource in a property into 0. */
    struct search search = {.is_opaque = chooses_its_own_data, .is_wanted = is_unsendable};
    zval *unsendable = find(&search, value);
    parcel->has_unseen_data |= search.has_passed_over_data;
    if (unsendable != NULL)
        refuse(parcel, unsendable);
    else if (search.is_too_deep)
        fail(parcel, PARCEL_TOO_DEEP, NULL);
}

void parcel_take_value(struct parcel_reader *reader, zval *value)
{
    uint8_t type;
    uint32_t handle;
    PARCEL_TAKE(reader, type);
    if (type == IS_STRING) {
        zend_string *text = parcel_take_string(reader);
        ZVAL_STR(value, text);
    } else if (type == IS_ARRAY) {
        take_array(reader, value);
    } else if (type == IS_OBJECT) {
        PARCEL_TAKE(reader, handle);
        ZVAL_COPY_DEREF(value, zend_hash_index_find(Z_ARRVAL(reader->objects), handle));
    } else if (type == IS_CONSTANT_AST) {
        take_constant_expression(reader, value);
    } else {
        if (type == IS_LONG || type == IS_DOUBLE)
            PARCEL_TAKE(reader, value->value);
        Z_TYPE_INFO_P(value) = type;
    }
}

static void serialize_objects(struct parcel *parcel, zval *objects, smart_str *text)
{
    zval checked;
    /* This may be inside the application's own serialize(), whose numbering of objects is not ours. */
    BG(serialize_lock)++;
    if (parcel->has_unseen_data)
        stand_ins_copy(parcel, objects, &checked);
    else
        ZVAL_COPY(&checked, objects);
    if (parcel->fault == PARCEL_SOUND) {
        php_serialize_data_t state;
        PHP_VAR_SERIALIZE_INIT(state);
        php_var_serialize(text, &checked, &state);
        PHP_VAR_SERIALIZE_DESTROY(state);
    }
    BG(serialize_lock)--;
    zval_ptr_dtor(&checked);
}

bool parcel_seal(struct parcel *parcel)
{
    if (parcel->objects == NULL)
        return parcel->fault == PARCEL_SOUND;
    zval objects;
    smart_str text = {0};
    ZVAL_ARR(&objects, parcel->objects);
    if (parcel->fault == PARCEL_SOUND) {
        uint64_t offset = parcel->length;
        memcpy(parcel->bytes, &offset, sizeof(offset));
        serialize_objects(parcel, &objects, &text);
    }
    if (text.s != NULL) {
        smart_str_0(&text);
        parcel_put(parcel, ZSTR_VAL(text.s), ZSTR_LEN(text.s) + 1);
    }
    smart_str_free(&text);
    parcel->objects = NULL;
    zval_ptr_dtor(&objects);
    return parcel->fault == PARCEL_SOUND && EG(exception) == NULL;
}

static bool is_enum(const zend_class_entry *class)
{
    return class->ce_flags & ZEND_ACC_ENUM;
}

static bool is_of_unknown_class(const zval *value)
{
    return Z_TYPE_P(value) == IS_OBJECT && Z_OBJCE_P(value) == PHP_IC_ENTRY;
}

static void check_classes(zval *objects)
{
    zval *stranger = find(&(struct search){.is_opaque = is_enum, .is_wanted = is_of_unknown_class}, objects);
    if (stranger == NULL)
        return;
    zend_string *name = php_lookup_class_name(Z_OBJ_P(stranger));
    async_throw("An object of class %s was sent to a worker that cannot load that class. ASYNC_BOOTSTRAP and the entry "
                "script must both provide it",
                name != NULL ? ZSTR_VAL(name) : INCOMPLETE_CLASS);
    if (name != NULL)
        zend_string_release(name);
}

bool parcel_open(const struct parcel *parcel, struct parcel_reader *reader)
{
    uint64_t offset;
    *reader = (struct parcel_reader){.next = parcel->bytes};
    PARCEL_TAKE(reader, offset);
    if (offset == 0)
        return true;
    const unsigned char *next = (unsigned char *)parcel->bytes + offset;
    const unsigned char *end = (unsigned char *)parcel->bytes + parcel->length - 1;
    php_unserialize_data_t state;
    BG(serialize_lock)++;
    PHP_VAR_UNSERIALIZE_INIT(state);
    bool is_whole = php_var_unserialize(&reader->objects, &next, end, &state);
    PHP_VAR_UNSERIALIZE_DESTROY(state);
    BG(serialize_lock)--;
    if (EG(exception) == NULL && !is_whole)
        async_throw("An object or enum that was sent cannot be unserialised. ASYNC_BOOTSTRAP and the entry script must "
                    "both provide its class");
    else if (EG(exception) == NULL)
        check_classes(&reader->objects);
    return EG(exception) == NULL;
}

zend_string *parcel_describe_fault(const struct parcel *parcel)
{
    switch (parcel->fault) {
    case PARCEL_RESOURCE:
        return zend_strpprintf(0, "holds a resource (%s)", parcel->culprit);
    case PARCEL_OBJECT:
        return zend_strpprintf(0, "holds an object of class %s, which %s", parcel->culprit,
                               parcel->is_culprit_serializable ? "can be sent only if ASYNC_BOOTSTRAP is set"
                                                               : "cannot be serialised");
    case PARCEL_TOO_LARGE:
        return zend_strpprintf(0, "goes past ASYNC_MAX_PAYLOAD_BYTES (%" PRIu64 " bytes)",
                               engine.setup.worker.async_max_payload_bytes);
    case PARCEL_TOO_DEEP:
        return zend_strpprintf(0, "holds itself, or is nested more than %d levels deep", MAX_DEPTH);
    default:
        return zend_strpprintf(0, "has a default value that holds a closure");
    }
}

void parcel_free(struct parcel *parcel)
{
    if (parcel->objects != NULL)
        graveyard_add_counted((zend_refcounted *)parcel->objects);
    free(parcel->bytes);
    *parcel = (struct parcel){0};
}
