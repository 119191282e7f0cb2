#include "engine/compat/frames.h"

#include "engine/graveyard.h"

#include <zend_closures.h>
#include <zend_generators.h>

const zend_execute_data *frames_find_internal_call(const char *prefix)
{
    for (const zend_execute_data *frame = EG(current_execute_data); frame != NULL; frame = frame->prev_execute_data) {
        const zend_function *function = frame->func;
        /* The frames at the bottom of fibers have no name, or an empty one. */
        if (function != NULL && function->type == ZEND_INTERNAL_FUNCTION && function->common.function_name != NULL &&
            ZSTR_LEN(function->common.function_name) > 0 &&
            strncmp(ZSTR_VAL(function->common.function_name), prefix, strlen(prefix)) == 0)
            return frame;
    }
    return NULL;
}

/* The position is elsewhere while an exception is being handled. */
static bool is_at_own_instruction(const zend_execute_data *frame)
{
    if (frame == NULL || frame->func == NULL || !ZEND_USER_CODE(frame->func->type))
        return false;
    const zend_op_array *code = &frame->func->op_array;
    return frame->opline >= code->opcodes && frame->opline < code->opcodes + code->last;
}

/* An instruction that calls __get(), offsetGet(), a generator or the like holds references in C, as a built-in does. */
static bool is_called_by_an_instruction(void)
{
    for (const zend_execute_data *frame = EG(current_execute_data); frame != NULL; frame = frame->prev_execute_data) {
        const zend_execute_data *caller = frame->prev_execute_data;
        if ((ZEND_CALL_INFO(frame) & ZEND_CALL_TOP) && caller != NULL &&
            (caller->func == NULL || ZEND_USER_CODE(caller->func->type)))
            return true;
    }
    return false;
}

bool frames_are_in_internal_call(void)
{
    const zend_execute_data *frame = EG(current_execute_data);
    if (frames_find_internal_call("") != NULL || is_called_by_an_instruction())
        return true;
    if (!is_at_own_instruction(frame) || frame->opline == frame->func->op_array.opcodes)
        return false;
#ifdef ZEND_FRAMELESS_ICALL_0
    if (ZEND_OP_IS_FRAMELESS_ICALL(frame->opline->opcode))
        return true;
#endif
    /* PHP 8.2 notices an interrupt once the call is off the stack, with its result not yet stored. */
    uint8_t previous = frame->opline[-1].opcode;
    return previous == ZEND_DO_ICALL || previous == ZEND_DO_FCALL || previous == ZEND_DO_FCALL_BY_NAME;
}

bool frames_is_returning(const zend_execute_data *frame)
{
    const zend_op *instruction = frame->opline;
    switch (instruction->opcode) {
    case ZEND_FREE:
    case ZEND_FE_FREE:
        return instruction->extended_value & ZEND_FREE_ON_RETURN;
    case ZEND_RETURN:
    case ZEND_RETURN_BY_REF:
    case ZEND_GENERATOR_RETURN:
    case ZEND_VERIFY_RETURN_TYPE:
    case ZEND_JMP:
        while (instruction-- > frame->func->op_array.opcodes) {
            if (instruction->opcode == ZEND_FREE || instruction->opcode == ZEND_FE_FREE)
                return instruction->extended_value & ZEND_FREE_ON_RETURN;
            if (instruction->opcode != ZEND_FAST_CALL && instruction->opcode != ZEND_DISCARD_EXCEPTION &&
                instruction->opcode != ZEND_VERIFY_RETURN_TYPE)
                break;
        }
        return false;
    default:
        return false;
    }
}

bool frames_is_send(const zend_op *instruction)
{
    switch (instruction->opcode) {
    case ZEND_SEND_VAL:
    case ZEND_SEND_VAL_EX:
    case ZEND_SEND_VAR:
    case ZEND_SEND_VAR_EX:
    case ZEND_SEND_FUNC_ARG:
    case ZEND_SEND_REF:
    case ZEND_SEND_VAR_NO_REF:
    case ZEND_SEND_VAR_NO_REF_EX:
    case ZEND_SEND_USER:
        return instruction->op2_type != IS_CONST;
    default:
        return false;
    }
}

static void bury_slots(zval *slots, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        graveyard_add(&slots[i]);
        ZVAL_UNDEF(&slots[i]);
    }
}

/* The table points at the live copy of each variable, in whichever included file's frame that is. */
static void bury_symbol_table(zend_array *table)
{
    zval *variable;
    ZEND_HASH_FOREACH_VAL(table, variable)
    {
        if (Z_TYPE_P(variable) == IS_INDIRECT) {
            bury_slots(Z_INDIRECT_P(variable), 1);
            ZVAL_NULL(variable);
        }
    }
    ZEND_HASH_FOREACH_END();
}

/* The pieces of an interpolated string that were stored before this position. */
static void bury_rope(const zend_op *position, uint32_t slot, zend_string **pieces)
{
    const zend_op *last = position;
    while ((last->opcode != ZEND_ROPE_ADD && last->opcode != ZEND_ROPE_INIT) || last->result.var != slot)
        last--;
    uint32_t count = (last->opcode == ZEND_ROPE_ADD ? last->extended_value : 0) + (last != position);
    for (uint32_t i = 0; i < count; i++) {
        if (!ZSTR_IS_INTERNED(pieces[i]))
            graveyard_add_counted((zend_refcounted *)pieces[i]);
    }
}

static void bury_temporaries(zend_execute_data *frame, uint32_t position)
{
    const zend_op_array *code = &frame->func->op_array;
    for (uint32_t i = 0; i < (uint32_t)code->last_live_range; i++) {
        const zend_live_range *range = &code->live_range[i];
        uint32_t kind = range->var & ZEND_LIVE_MASK;
        zval *value = ZEND_CALL_VAR(frame, range->var & ~ZEND_LIVE_MASK);
        if (position < range->start || position >= range->end)
            continue;
        if (kind == ZEND_LIVE_ROPE)
            bury_rope(frame->opline, range->var & ~ZEND_LIVE_MASK, (zend_string **)value);
        if (kind == ZEND_LIVE_LOOP && Z_TYPE_P(value) != IS_ARRAY && Z_FE_ITER_P(value) != (uint32_t)-1)
            zend_hash_iterator_del(Z_FE_ITER_P(value));
        if (kind == ZEND_LIVE_TMPVAR || kind == ZEND_LIVE_LOOP || kind == ZEND_LIVE_NEW)
            graveyard_add(value);
    }
}

/* A finally block holds back the exception or the `return` that led to it. */
static void bury_held_by_finally(zend_execute_data *frame, uint32_t position)
{
    const zend_op_array *code = &frame->func->op_array;
    for (uint32_t i = 0; i < (uint32_t)code->last_try_catch; i++) {
        const zend_try_catch_element *block = &code->try_catch_array[i];
        if (position < block->finally_op || position >= block->finally_end)
            continue;
        zval *held = ZEND_CALL_VAR(frame, code->opcodes[block->finally_end].op1.var);
        const zend_op *entry = Z_OPLINE_NUM_P(held) != (uint32_t)-1 ? &code->opcodes[Z_OPLINE_NUM_P(held)] : NULL;
        if (entry != NULL && (entry->op2_type & (IS_TMP_VAR | IS_VAR)))
            graveyard_add(ZEND_CALL_VAR(frame, entry->op2.var));
        if (Z_OBJ_P(held) != NULL)
            graveyard_add_counted((zend_refcounted *)Z_OBJ_P(held));
    }
}

static void bury_unfinished_calls(zend_execute_data *frame, uint32_t position)
{
    zend_get_gc_buffer *found = zend_get_gc_buffer_create();
    zend_unfinished_calls_gc(frame, frame->call, position, found);
    for (zval *value = found->start; value != found->cur; value++)
        graveyard_add(value);
}

static void bury_work_in_progress(zend_execute_data *frame)
{
    const zend_op *instruction = frame->opline;
    /* Some of this is freed already. */
    if (!is_at_own_instruction(frame) || frames_is_returning(frame))
        return;
    uint32_t position = (uint32_t)(instruction - frame->func->op_array.opcodes);
    bury_temporaries(frame, position);
    if (instruction->opcode != ZEND_DISCARD_EXCEPTION)
        bury_held_by_finally(frame, position);
    if (frame->call != NULL && !frames_is_send(instruction) && instruction->opcode != ZEND_CHECK_UNDEF_ARGS)
        bury_unfinished_calls(frame, position);
}

static void bury_user_frame(zend_execute_data *frame, bool is_position_known)
{
    uint32_t info = ZEND_CALL_INFO(frame);
    const zend_op_array *code = &frame->func->op_array;
    if (is_position_known)
        bury_work_in_progress(frame);
    if (!(info & ZEND_CALL_HAS_SYMBOL_TABLE)) {
        bury_slots(ZEND_CALL_VAR_NUM(frame, 0), (uint32_t)code->last_var);
    } else if (frame->symbol_table == &EG(symbol_table)) {
        zend_detach_symbol_table(frame);
    } else if (!(info & ZEND_CALL_CODE)) {
        bury_symbol_table(frame->symbol_table);
        if (!(info & ZEND_CALL_GENERATOR))
            graveyard_add_counted((zend_refcounted *)frame->symbol_table);
    }
    if (info & ZEND_CALL_FREE_EXTRA_ARGS)
        bury_slots(ZEND_CALL_VAR_NUM(frame, code->last_var + code->T), ZEND_CALL_NUM_ARGS(frame) - code->num_args);
}

/* Its object owns the frame and frees the rest, so make the frame look as if it had never started. */
static void abandon_generator(zend_execute_data *frame)
{
    zend_generator *generator = (zend_generator *)frame->return_value;
    frame->call = NULL;
    frame->opline = frame->func->op_array.opcodes;
    generator->flags &= ~ZEND_GENERATOR_IN_FIBER;
    if (frame->func->op_array.fn_flags & ZEND_ACC_HAS_FINALLY_BLOCK)
        GC_ADD_FLAGS(&generator->std, IS_OBJ_DESTRUCTOR_CALLED);
}

/* Against recursion, PHP skips __get() and its kin for a property while one of them runs for it. */
static void release_property_guards(const zend_execute_data *frame)
{
    if (Z_TYPE(frame->This) != IS_OBJECT)
        return;
    zend_object *object = Z_OBJ(frame->This);
    const zend_class_entry *class = object->ce;
    const zend_function *method = frame->func;
    if (!(class->ce_flags & ZEND_ACC_USE_GUARDS) ||
        (method != class->__get && method != class->__set && method != class->__isset && method != class->__unset))
        return;
    zval *guards = &object->properties_table[class->default_properties_count];
    Z_EXTRA_P(guards) = 0;
    if (Z_TYPE_P(guards) != IS_ARRAY)
        return;
    zend_string *name;
    ZEND_HASH_MAP_FOREACH_STR_KEY(Z_ARRVAL_P(guards), name)
    {
        *zend_get_property_guard(object, name) = 0;
    }
    ZEND_HASH_FOREACH_END();
}

/* While PHP works out the default of a skipped named argument, the callee's frame is current but not set up. */
static bool is_unstarted(const zend_execute_data *frame)
{
    return (ZEND_CALL_INFO(frame) & ZEND_CALL_MAY_HAVE_UNDEF) &&
           (!ZEND_USER_CODE(frame->func->type) || frame->opline->opcode == ZEND_RECV_INIT ||
            frame->opline->opcode == ZEND_RECV);
}

void frames_bury(bool is_mid_instruction)
{
    for (zend_execute_data *frame = EG(current_execute_data); frame != NULL; frame = frame->prev_execute_data) {
        uint32_t info = ZEND_CALL_INFO(frame);
        if (frame->func == NULL || is_unstarted(frame))
            continue;
        release_property_guards(frame);
        if (ZEND_USER_CODE(frame->func->type))
            bury_user_frame(frame, !is_mid_instruction || frame != EG(current_execute_data));
        else
            bury_slots(ZEND_CALL_ARG(frame, 1), ZEND_CALL_NUM_ARGS(frame));

        if (info & ZEND_CALL_GENERATOR) {
            abandon_generator(frame);
            continue;
        }
        if (info & ZEND_CALL_HAS_EXTRA_NAMED_PARAMS)
            graveyard_add_counted((zend_refcounted *)frame->extra_named_params);
        if (info & ZEND_CALL_RELEASE_THIS)
            graveyard_add_counted(Z_COUNTED(frame->This));
        else if (info & ZEND_CALL_CLOSURE)
            graveyard_add_counted((zend_refcounted *)ZEND_CLOSURE_OBJECT(frame->func));
    }
}
