/*
 * Carries a function's compiled code to another worker of the same engine. No file is read there, so the code is the
 * very code that the sender holds, whatever has become of its source, and with or without OPcache.
 */
#pragma once

#include "engine/tasks/parcel.h"

/* What in the code, or in a closure inside it, rules out sending it, as words that follow "the closure"; or NULL. */
const char *bytecode_find_obstacle(const zend_op_array *code, bool has_this);

/* The values of its static variables are left out: they are the closure's, not the code's. */
void bytecode_put(struct parcel *parcel, const zend_op_array *code);

/* Returns code that lives as long as the worker, or NULL with an exception thrown. */
zend_op_array *bytecode_take(struct parcel_reader *reader);
