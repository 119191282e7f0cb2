#include "engine/compat/unwind.h"

#include "engine/compat/frames.h"
#include "engine/graveyard.h"

#include <zend_exceptions.h>

/*
 * The unwinder takes the current instruction to have run and failed: it frees what that instruction would have
 * stored. After an interrupt it has not run, so those places are emptied here.
 */
static bool prepare_instruction(zend_execute_data *frame)
{
    const zend_op *instruction = frame->opline;
    zval *result = ZEND_CALL_VAR(frame, instruction->result.var);
    if (frames_is_returning(frame))
        return false;
    switch (instruction->opcode) {
    case ZEND_DO_FCALL:
    case ZEND_DO_ICALL:
    case ZEND_DO_UCALL:
    case ZEND_DO_FCALL_BY_NAME:
    case ZEND_CALLABLE_CONVERT:
    case ZEND_FAST_CALL:
    case ZEND_FAST_RET:
    case ZEND_DISCARD_EXCEPTION:
    case ZEND_HANDLE_EXCEPTION:
        return false;
    case ZEND_ROPE_INIT:
        ((zend_string **)result)[0] = ZSTR_EMPTY_ALLOC();
        return true;
    case ZEND_ROPE_ADD:
        ((zend_string **)result)[instruction->extended_value] = ZSTR_EMPTY_ALLOC();
        return true;
    case ZEND_ADD_ARRAY_ELEMENT:
    case ZEND_ADD_ARRAY_UNPACK:
        return true;
    default:
        if (frames_is_send(instruction))
            ZVAL_UNDEF(ZEND_CALL_ARG(frame->call, instruction->op2.num));
        else if (instruction->result_type & (IS_TMP_VAR | IS_VAR))
            ZVAL_UNDEF(result);
        return true;
    }
}

bool unwind_prepare(void)
{
    zend_execute_data *frame = EG(current_execute_data);
    return frame->func == NULL || !ZEND_USER_CODE(frame->func->type) || prepare_instruction(frame);
}

bool unwind_throw_exit(void)
{
    if (!unwind_prepare())
        return false;
    if (EG(exception) != NULL)
        graveyard_add_exception();
    zend_throw_unwind_exit();
    return true;
}
