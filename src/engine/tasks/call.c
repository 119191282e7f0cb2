#include "engine/tasks/call.h"

#include "engine/compat/bytecode.h"
#include "engine/tasks/exceptions.h"

#include <zend_closures.h>

static bool is_from_eval(const zend_op_array *code)
{
    struct span suffix = SPAN(": eval()'d code");
    size_t length = ZSTR_LEN(code->filename);
    return length >= suffix.length &&
           span_equals((struct span){ZSTR_VAL(code->filename) + length - suffix.length, suffix.length}, suffix);
}

static const char *find_capture_by_reference(const zend_op_array *code)
{
    const uint32_t wanted = ZEND_BIND_REF | ZEND_BIND_EXPLICIT;
    for (const zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        if (op->opcode == ZEND_BIND_STATIC && (op->extended_value & wanted) == wanted)
            return ZSTR_VAL(code->vars[EX_VAR_TO_NUM(op->op1.var)]);
    }
    return NULL;
}

static bool check_code(const zend_function *function, bool has_this)
{
    if (function->type != ZEND_USER_FUNCTION) {
        async_throw("oxphp_async(): the closure wraps %s(), which is not written in PHP. Call it from a closure",
                    ZSTR_VAL(function->common.function_name));
        return false;
    }
    const zend_op_array *code = &function->op_array;
    const char *obstacle = bytecode_find_obstacle(code, has_this);
    const char *variable = find_capture_by_reference(code);
    if (is_from_eval(code))
        async_throw("oxphp_async(): the closure comes from eval(), and such code cannot be sent");
    else if (code->fn_flags & ZEND_ACC_GENERATOR)
        async_throw("oxphp_async(): the closure is a generator, which cannot be returned. Return an array");
    else if (obstacle != NULL)
        async_throw("oxphp_async(): the closure %s", obstacle);
    else if (variable != NULL)
        async_throw("oxphp_async(): the closure captures $%s by reference, but a task works on copies. Return the new "
                    "value instead",
                    variable);
    return EG(exception) == NULL;
}

/* `lead` goes before the name of what is refused. Takes over `name`. */
static bool refuse(struct parcel *parcel, const char *lead, zend_string *name)
{
    zend_string *fault = parcel_describe_fault(parcel);
    async_throw("oxphp_async(): %s%s %s", lead, ZSTR_VAL(name), ZSTR_VAL(fault));
    zend_string_release(fault);
    parcel_seal(parcel);
    zend_string_release(name);
    return false;
}

static bool put_captures(struct parcel *parcel, const zend_op_array *code)
{
    HashTable *variables = code->static_variables != NULL ? ZEND_MAP_PTR_GET(code->static_variables_ptr) : NULL;
    for (uint32_t i = 0; variables != NULL && i < variables->nNumUsed; i++) {
        Bucket *variable = &variables->arData[i];
        /* That is how PHP knows that a static variable has been initialised. */
        bool is_reference = Z_ISREF(variable->val);
        PARCEL_PUT(parcel, is_reference);
        parcel_put_value(parcel, &variable->val);
        bool is_of_wrong_type = parcel->fault == PARCEL_RESOURCE || parcel->fault == PARCEL_OBJECT;
        if (parcel->fault != PARCEL_SOUND)
            return refuse(parcel,
                          is_of_wrong_type ? "closure use-vars must not contain resources or non-Shareable objects: "
                                           : "",
                          zend_strpprintf(0, "$%s", ZSTR_VAL(variable->key)));
    }
    return true;
}

static void take_captures(struct parcel_reader *reader, const zend_op_array *code)
{
    HashTable *variables = code->static_variables != NULL ? ZEND_MAP_PTR_GET(code->static_variables_ptr) : NULL;
    for (uint32_t i = 0; variables != NULL && i < variables->nNumUsed; i++) {
        zval *value = &variables->arData[i].val;
        bool is_reference;
        PARCEL_TAKE(reader, is_reference);
        parcel_take_value(reader, value);
        if (is_reference)
            ZVAL_MAKE_REF(value);
    }
}

static bool put_argument(struct parcel *parcel, zval *value, uint32_t number, const zend_string *name)
{
    parcel_put_string(parcel, name);
    parcel_put_value(parcel, value);
    if (parcel->fault == PARCEL_SOUND)
        return true;
    const char *verdict = "";
    if (parcel->fault == PARCEL_RESOURCE)
        verdict = " must not be a resource: it";
    else if (parcel->fault == PARCEL_OBJECT)
        verdict = " is a non-Shareable object; it";
    return refuse(parcel, "argument ",
                  name != NULL ? zend_strpprintf(0, "$%s%s", ZSTR_VAL(name), verdict)
                               : zend_strpprintf(0, "%u%s", number, verdict));
}

static bool put_arguments(struct parcel *parcel, struct call_arguments arguments)
{
    uint32_t count = arguments.count + (arguments.named != NULL ? zend_hash_num_elements(arguments.named) : 0);
    PARCEL_PUT(parcel, count);
    for (uint32_t i = 0; i < arguments.count; i++) {
        if (!put_argument(parcel, &arguments.positional[i], i + 1, NULL))
            return false;
    }
    if (arguments.named == NULL)
        return true;
    zend_string *name;
    zval *value;
    ZEND_HASH_FOREACH_STR_KEY_VAL(arguments.named, name, value)
    {
        if (!put_argument(parcel, value, 0, name))
            return false;
    }
    ZEND_HASH_FOREACH_END();
    return true;
}

static void take_arguments(struct parcel_reader *reader, zval *arguments)
{
    uint32_t count;
    PARCEL_TAKE(reader, count);
    array_init_size(arguments, count);
    for (uint32_t i = 0; i < count; i++) {
        zend_string *name = parcel_take_string(reader);
        zval *value = name != NULL ? zend_hash_add_new(Z_ARRVAL_P(arguments), name, &EG(uninitialized_zval))
                                   : zend_hash_next_index_insert_new(Z_ARRVAL_P(arguments), &EG(uninitialized_zval));
        if (name != NULL)
            zend_string_release(name);
        parcel_take_value(reader, value);
    }
}

static void put_class(struct parcel *parcel, const zend_class_entry *class)
{
    parcel_put_string(parcel, class != NULL && !(class->ce_flags & ZEND_ACC_ANON_CLASS) ? class->name : NULL);
}

/* Most closures in a method never name their class, so one that cannot be loaded is left out. */
static zend_class_entry *take_class(struct parcel_reader *reader)
{
    zend_string *name = parcel_take_string(reader);
    if (name == NULL)
        return NULL;
    zend_class_entry *class = EG(exception) == NULL ? zend_lookup_class(name) : NULL;
    zend_string_release(name);
    return class;
}

bool call_pack(struct parcel *parcel, zval *closure, struct call_arguments arguments)
{
    zend_class_entry *called_class;
    zend_function *function;
    zend_object *bound;
    Z_OBJ_HT_P(closure)->get_closure(Z_OBJ_P(closure), &called_class, &function, &bound, false);
    if (!check_code(function, bound != NULL))
        return false;
    parcel_begin(parcel);
    put_class(parcel, function->common.scope);
    put_class(parcel, called_class);
    bytecode_put(parcel, &function->op_array);
    if (parcel->fault != PARCEL_SOUND)
        return refuse(parcel, "", zend_strpprintf(0, "the closure's code"));
    if (!put_captures(parcel, &function->op_array) || !put_arguments(parcel, arguments))
        return false;
    if (!parcel_seal(parcel) && EG(exception) == NULL)
        return refuse(parcel, "", zend_strpprintf(0, "the task, with its objects,"));
    return EG(exception) == NULL;
}

bool call_unpack(const struct parcel *parcel, struct call *call)
{
    struct parcel_reader *reader = &call->reader;
    if (!parcel_open(parcel, reader))
        return false;
    zend_class_entry *scope = take_class(reader);
    zend_class_entry *called_class = take_class(reader);
    zend_op_array *code = EG(exception) == NULL ? bytecode_take(reader) : NULL;
    if (code == NULL)
        return false;
    zend_create_closure(&call->closure, (zend_function *)code, scope,
                        scope != NULL && called_class != NULL ? called_class : scope, NULL);
    take_captures(reader, &zend_get_closure_method_def(Z_OBJ(call->closure))->op_array);
    take_arguments(reader, &call->arguments);
    return true;
}
