#include "engine/compat/frames.h"

#include "engine/graveyard.h"

#include <zend_closures.h>
#include <zend_generators.h>

const zend_execute_data *frames_find_internal_call(const char *prefix)
{
    for (const zend_execute_data *frame = EG(current_execute_data); frame != NULL; frame = frame->prev_execute_data) {
        const zend_function *function = frame->func;
        if (function != NULL && function->type == ZEND_INTERNAL_FUNCTION && function->common.function_name != NULL &&
            strncmp(ZSTR_VAL(function->common.function_name), prefix, strlen(prefix)) == 0)
            return frame;
    }
    return NULL;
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

static void bury_temporaries(zend_execute_data *frame, uint32_t position)
{
    const zend_op_array *code = &frame->func->op_array;
    for (uint32_t i = 0; i < (uint32_t)code->last_live_range; i++) {
        const zend_live_range *range = &code->live_range[i];
        uint32_t kind = range->var & ZEND_LIVE_MASK;
        zval *value = ZEND_CALL_VAR(frame, range->var & ~ZEND_LIVE_MASK);
        if (position < range->start || position >= range->end)
            continue;
        if (kind == ZEND_LIVE_LOOP && Z_TYPE_P(value) != IS_ARRAY && Z_FE_ITER_P(value) != (uint32_t)-1)
            zend_hash_iterator_del(Z_FE_ITER_P(value));
        if (kind == ZEND_LIVE_TMPVAR || kind == ZEND_LIVE_LOOP || kind == ZEND_LIVE_NEW)
            graveyard_add(value);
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
    const zend_op_array *code = &frame->func->op_array;
    const zend_op *instruction = frame->opline;
    /* It is elsewhere while an exception is being handled, and then some of this is freed already. */
    if (instruction < code->opcodes || instruction >= code->opcodes + code->last)
        return;
    uint32_t position = (uint32_t)(instruction - code->opcodes);
    bury_temporaries(frame, position);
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
    GC_ADD_FLAGS(&generator->std, IS_OBJ_DESTRUCTOR_CALLED);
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
