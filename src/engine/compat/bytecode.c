#include "engine/compat/bytecode.h"

#include "engine/tasks/exceptions.h"

#include <zend_vm.h>

_Static_assert(!ZEND_USE_ABS_JMP_ADDR, "jumps must be offsets, not addresses");
_Static_assert(!ZEND_USE_ABS_CONST_ADDR, "operands must be offsets, not addresses");

/* What says where the sender keeps the code, or which class it is a method of. */
#define LOCAL_FLAGS                                                                                                 \
    (ZEND_ACC_IMMUTABLE | ZEND_ACC_PRELOADED | ZEND_ACC_HEAP_RT_CACHE | ZEND_ACC_FAKE_CLOSURE | ZEND_ACC_PPP_MASK | \
     ZEND_ACC_CHANGED | ZEND_ACC_CTOR | ZEND_ACC_TRAIT_CLONE)

/* Every member of a zend_op_array that is no pointer. */
#define EACH_NUMBER(X)   \
    X(type)              \
    X(arg_flags)         \
    X(num_args)          \
    X(required_num_args) \
    X(T)                 \
    X(cache_size)        \
    X(last_var)          \
    X(last)              \
    X(last_live_range)   \
    X(last_try_catch)    \
    X(line_start)        \
    X(line_end)          \
    X(last_literal)      \
    X(num_dynamic_func_defs)

/* The code that this worker has received, by its bytes. */
static WORKER_LOCAL HashTable *received;

/* parent::method() and self::method() pass $this along without naming it. */
static bool calls_instance_method(const zend_op_array *code)
{
    for (const zend_op *op = code->opcodes; code->scope != NULL && op < code->opcodes + code->last; op++) {
        if (op->opcode != ZEND_INIT_STATIC_METHOD_CALL || op->op1_type != IS_UNUSED || op->op2_type != IS_CONST)
            continue;
        bool is_parent = (op->op1.num & ZEND_FETCH_CLASS_MASK) == ZEND_FETCH_CLASS_PARENT;
        const zend_class_entry *class = is_parent ? code->scope->parent : code->scope;
        const zend_function *method =
            class != NULL ? zend_hash_find_ptr_lc(&class->function_table, Z_STR_P(RT_CONSTANT(op, op->op2))) : NULL;
        if (method != NULL && !(method->common.fn_flags & ZEND_ACC_STATIC))
            return true;
    }
    return false;
}

const char *bytecode_find_obstacle(const zend_op_array *code, bool has_this)
{
    if (has_this && ((code->fn_flags & ZEND_ACC_USES_THIS) || calls_instance_method(code)))
        return "uses $this, which cannot be sent. Pass what it needs as arguments";
    for (const zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        if (op->opcode == ZEND_DECLARE_CLASS || op->opcode == ZEND_DECLARE_CLASS_DELAYED ||
            op->opcode == ZEND_DECLARE_ANON_CLASS)
            return "declares a class, which a task cannot do. Move the class to a file that ASYNC_BOOTSTRAP can load";
        if (op->opcode == ZEND_DECLARE_FUNCTION)
            return "declares a named function, which a task cannot do. Use a closure in its place";
    }
    const char *obstacle = NULL;
    for (uint32_t i = 0; obstacle == NULL && i < code->num_dynamic_func_defs; i++) {
        const zend_op_array *inner = code->dynamic_func_defs[i];
        obstacle = bytecode_find_obstacle(inner, has_this && !(inner->fn_flags & ZEND_ACC_STATIC));
    }
    return obstacle;
}

/* A call to a function that the compiler knew takes for granted that it exists, and how it takes its arguments. */
struct callee {
    uint32_t quick_arg_flags;
    uint32_t line_start;
    uint32_t line_end;
};

static zend_function *callee_of(const zend_op *op)
{
    return zend_hash_find_ptr(EG(function_table), Z_STR_P(RT_CONSTANT(op, op->op2)));
}

static struct callee describe_callee(const zend_function *function)
{
    if (function == NULL || function->type != ZEND_USER_FUNCTION)
        return (struct callee){0};
    return (struct callee){function->quick_arg_flags, function->op_array.line_start, function->op_array.line_end};
}

static void put_callees(struct parcel *parcel, const zend_op_array *code)
{
    for (const zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        const zend_function *function = op->opcode == ZEND_INIT_FCALL ? callee_of(op) : NULL;
        if (op->opcode != ZEND_INIT_FCALL || (function != NULL && function->type == ZEND_INTERNAL_FUNCTION))
            continue;
        struct callee callee = describe_callee(function);
        parcel_put_string(parcel, Z_STR_P(RT_CONSTANT(op, op->op2)));
        PARCEL_PUT(parcel, callee);
    }
    for (uint32_t i = 0; i < code->num_dynamic_func_defs; i++)
        put_callees(parcel, code->dynamic_func_defs[i]);
}

static bool check_callees(struct parcel_reader *reader)
{
    for (zend_string *name; EG(exception) == NULL && (name = parcel_take_string(reader)) != NULL;) {
        const zend_function *function = zend_hash_find_ptr(EG(function_table), name);
        struct callee ours = describe_callee(function);
        struct callee theirs;
        PARCEL_TAKE(reader, theirs);
        if (function == NULL)
            async_throw("The closure calls %s(), which task workers do not have. Define it in a file that "
                        "ASYNC_BOOTSTRAP loads",
                        ZSTR_VAL(name));
        else if (memcmp(&ours, &theirs, sizeof(ours)) != 0)
            async_throw("The closure calls %s(), of which task workers have another version. Reload the server",
                        ZSTR_VAL(name));
        zend_string_release(name);
    }
    return EG(exception) == NULL;
}

/* Many instructions rely on a name's hash being known. */
static zend_string *take_name(struct parcel_reader *reader)
{
    zend_string *name = parcel_take_string(reader);
    if (name == NULL)
        return NULL;
    zend_string_hash_val(name);
    return zend_new_interned_string(name);
}

static void put_type(struct parcel *parcel, zend_type type)
{
    PARCEL_PUT(parcel, type.type_mask);
    if (ZEND_TYPE_HAS_LIST(type)) {
        const zend_type_list *list = ZEND_TYPE_LIST(type);
        PARCEL_PUT(parcel, list->num_types);
        for (uint32_t i = 0; i < list->num_types; i++)
            put_type(parcel, list->types[i]);
    } else if (ZEND_TYPE_HAS_NAME(type)) {
        parcel_put_string(parcel, ZEND_TYPE_NAME(type));
    }
}

static zend_type take_type(struct parcel_reader *reader)
{
    zend_type type = {0};
    PARCEL_TAKE(reader, type.type_mask);
    if (ZEND_TYPE_HAS_LIST(type)) {
        uint32_t count;
        PARCEL_TAKE(reader, count);
        zend_type_list *list = emalloc(ZEND_TYPE_LIST_SIZE(count));
        list->num_types = count;
        for (uint32_t i = 0; i < count; i++)
            list->types[i] = take_type(reader);
        type.ptr = list;
    } else if (ZEND_TYPE_HAS_NAME(type)) {
        type.ptr = take_name(reader);
    }
    return type;
}

/* The return type, if there is one, comes before the first parameter. */
static int first_signature_entry(const zend_op_array *code)
{
    return code->fn_flags & ZEND_ACC_HAS_RETURN_TYPE ? -1 : 0;
}

static int signature_end(const zend_op_array *code)
{
    return (int)code->num_args + (code->fn_flags & ZEND_ACC_VARIADIC ? 1 : 0);
}

static void put_signature(struct parcel *parcel, const zend_op_array *code)
{
    for (int i = first_signature_entry(code); i < signature_end(code); i++) {
        parcel_put_string(parcel, i >= 0 ? code->arg_info[i].name : NULL);
        put_type(parcel, code->arg_info[i].type);
    }
}

static void take_signature(struct parcel_reader *reader, zend_op_array *code)
{
    code->arg_info = (zend_arg_info *)ecalloc((size_t)signature_end(code) + 1, sizeof(zend_arg_info)) + 1;
    for (int i = first_signature_entry(code); i < signature_end(code); i++) {
        code->arg_info[i].name = take_name(reader);
        code->arg_info[i].type = take_type(reader);
    }
}

/* Literals go by their index. */
static void put_instructions(struct parcel *parcel, const zend_op_array *code)
{
    for (int i = 0; i < code->last_literal; i++) {
        parcel_put_value(parcel, &code->literals[i]);
        PARCEL_PUT(parcel, Z_EXTRA(code->literals[i]));
    }
    for (const zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        zend_op copy = *op;
        if (op->op1_type == IS_CONST)
            copy.op1.constant = (uint32_t)(RT_CONSTANT(op, op->op1) - code->literals);
        if (op->op2_type == IS_CONST)
            copy.op2.constant = (uint32_t)(RT_CONSTANT(op, op->op2) - code->literals);
        PARCEL_PUT(parcel, copy);
    }
}

/*
 * The sender's handler may be one that the optimiser chose for known types, which is worth keeping, or the JIT's, which
 * relies on data that stayed behind. So it is kept only if PHP's own choice for some types comes to the same.
 */
static void restore_handler(zend_op *op)
{
    static const struct {
        uint32_t first, second, result;
    } types[] = {
        {MAY_BE_LONG, MAY_BE_LONG, MAY_BE_LONG},
        {MAY_BE_LONG, MAY_BE_LONG, MAY_BE_LONG | MAY_BE_DOUBLE},
        {MAY_BE_DOUBLE, MAY_BE_DOUBLE, MAY_BE_DOUBLE},
        {MAY_BE_ARRAY, MAY_BE_LONG, MAY_BE_ANY},
    };
    zend_op sent = *op;
    for (size_t i = 0; i < ARRAY_LENGTH(types); i++) {
        zend_vm_set_opcode_handler_ex(op, types[i].first, types[i].second, types[i].result);
        if (op->handler == sent.handler)
            return;
        *op = sent;
    }
    zend_vm_set_opcode_handler(op);
}

static void take_instructions(struct parcel_reader *reader, zend_op_array *code)
{
    size_t size = ZEND_MM_ALIGNED_SIZE_EX(code->last * sizeof(zend_op), sizeof(zval));
    code->opcodes = emalloc(size + (size_t)code->last_literal * sizeof(zval));
    code->literals = (zval *)((char *)code->opcodes + size);
    for (zval *literal = code->literals; literal < code->literals + code->last_literal; literal++) {
        parcel_take_value(reader, literal);
        if (Z_TYPE_P(literal) == IS_STRING) {
            zend_string_hash_val(Z_STR_P(literal));
            ZVAL_STR(literal, zend_new_interned_string(Z_STR_P(literal)));
            /* As the compiler does, so that $_REQUEST exists if the code names it. */
            zend_is_auto_global(Z_STR_P(literal));
        }
        PARCEL_TAKE(reader, Z_EXTRA_P(literal));
    }
    parcel_take(reader, code->opcodes, code->last * sizeof(zend_op));
    for (zend_op *op = code->opcodes; op < code->opcodes + code->last; op++) {
        if (op->op1_type == IS_CONST)
            ZEND_PASS_TWO_UPDATE_CONSTANT(code, op, op->op1);
        if (op->op2_type == IS_CONST)
            ZEND_PASS_TWO_UPDATE_CONSTANT(code, op, op->op2);
        if (op->opcode == ZEND_INIT_FCALL)
            op->op1.num = zend_vm_calc_used_stack(op->extended_value, callee_of(op));
        restore_handler(op);
    }
}

/* Instructions find these by their place in the table. A closure's table can have holes, which keep their names. */
static void put_static_variables(struct parcel *parcel, const zend_op_array *code, bool with_values)
{
    const HashTable *variables = code->static_variables;
    uint32_t count = variables != NULL ? variables->nNumUsed : 0;
    PARCEL_PUT(parcel, count);
    for (uint32_t i = 0; i < count; i++) {
        parcel_put_string(parcel, variables->arData[i].key);
        parcel_put_value(parcel, with_values ? &variables->arData[i].val : &EG(uninitialized_zval));
    }
}

static void take_static_variables(struct parcel_reader *reader, zend_op_array *code)
{
    uint32_t count;
    PARCEL_TAKE(reader, count);
    code->static_variables = count > 0 ? zend_new_array(count) : NULL;
    for (uint32_t i = 0; i < count; i++) {
        zend_string *name = take_name(reader);
        parcel_take_value(reader, zend_hash_add_new(code->static_variables, name, &EG(uninitialized_zval)));
    }
}

static void put_function(struct parcel *parcel, const zend_op_array *code, bool is_inner)
{
    uint32_t flags = (code->fn_flags & ~(uint32_t)LOCAL_FLAGS) | ZEND_ACC_CLOSURE;
    PARCEL_PUT(parcel, flags);
#define PUT(member) PARCEL_PUT(parcel, code->member);
    EACH_NUMBER(PUT)
    parcel_put_string(parcel, code->function_name);
    parcel_put_string(parcel, code->filename);
    put_signature(parcel, code);
    put_instructions(parcel, code);
    put_static_variables(parcel, code, is_inner);
    for (int i = 0; i < code->last_var; i++)
        parcel_put_string(parcel, code->vars[i]);
    parcel_put(parcel, code->live_range, (size_t)code->last_live_range * sizeof(zend_live_range));
    parcel_put(parcel, code->try_catch_array, (size_t)code->last_try_catch * sizeof(zend_try_catch_element));
    for (uint32_t i = 0; i < code->num_dynamic_func_defs; i++)
        put_function(parcel, code->dynamic_func_defs[i], true);
}

static void *take_block(struct parcel_reader *reader, size_t size)
{
    void *block = size > 0 ? emalloc(size) : NULL;
    if (block != NULL)
        parcel_take(reader, block, size);
    return block;
}

/* With no count of references, PHP never frees it. */
static zend_op_array *take_function(struct parcel_reader *reader)
{
    zend_op_array *code = ecalloc(1, sizeof(*code));
    PARCEL_TAKE(reader, code->fn_flags);
#define TAKE(member) PARCEL_TAKE(reader, code->member);
    EACH_NUMBER(TAKE)
    code->function_name = take_name(reader);
    code->filename = take_name(reader);
    take_signature(reader, code);
    take_instructions(reader, code);
    take_static_variables(reader, code);
    code->vars = ecalloc((size_t)code->last_var, sizeof(zend_string *));
    for (int i = 0; i < code->last_var; i++)
        code->vars[i] = take_name(reader);
    code->live_range = take_block(reader, (size_t)code->last_live_range * sizeof(zend_live_range));
    code->try_catch_array = take_block(reader, (size_t)code->last_try_catch * sizeof(zend_try_catch_element));
    code->dynamic_func_defs = ecalloc(code->num_dynamic_func_defs, sizeof(zend_op_array *));
    for (uint32_t i = 0; i < code->num_dynamic_func_defs; i++)
        code->dynamic_func_defs[i] = take_function(reader);
    return code;
}

void bytecode_put(struct parcel *parcel, const zend_op_array *code)
{
    uint64_t length = 0;
    PARCEL_PUT(parcel, length);
    size_t start = parcel->length;
    put_callees(parcel, code);
    parcel_put_string(parcel, NULL);
    put_function(parcel, code, false);
    length = parcel->length - start;
    if (parcel->fault == PARCEL_SOUND)
        memcpy(parcel->bytes + start - sizeof(length), &length, sizeof(length));
}

zend_op_array *bytecode_take(struct parcel_reader *reader)
{
    uint64_t length;
    PARCEL_TAKE(reader, length);
    const char *bytes = reader->next;
    reader->next += length;
    if (received == NULL)
        received = zend_new_array(0);
    zend_op_array *code = zend_hash_str_find_ptr(received, bytes, length);
    struct parcel_reader inner = {.next = bytes};
    if (code == NULL && check_callees(&inner))
        code = zend_hash_str_add_new_ptr(received, bytes, length, take_function(&inner));
    return code;
}
