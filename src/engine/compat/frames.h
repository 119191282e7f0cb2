/* Reads the VM's call frames, whose layout is private to PHP. */
#pragma once

#include "engine/engine.h"

/* The innermost call of a built-in whose name begins with `prefix`, or NULL. */
const zend_execute_data *frames_find_internal_call(const char *prefix);

/* Whether C code is on the stack or has just returned, so that ending the request here can leak its memory. */
bool frames_are_in_internal_call(void);

/* Whether a `return` may have freed the frame's loop variables already, though PHP's tables list them as live. */
bool frames_is_returning(const zend_execute_data *frame);

/*
 * Just before a bailout, hands all that the request's frames hold to the graveyard. Where it cannot be sure that a
 * slot is initialised, it lets it leak. `is_mid_instruction`: the innermost frame's position cannot be trusted.
 */
void frames_bury(bool is_mid_instruction);

/* Whether an instruction stores one positional argument of a call. */
bool frames_is_send(const zend_op *instruction);
