/*
 * serialize() quietly turns a resource into 0, and shows nobody what __serialize() or __sleep() gave it. So those are
 * called here instead, once for each object. A stand-in is a __PHP_Incomplete_Class with the object's class name and
 * the data it chose, which serialize() writes just as it would the object.
 */
#pragma once

#include "engine/tasks/parcel.h"

/* Sets `copy` to `value` with stand-ins for its objects. After a fault in `parcel` or an exception it is partial. */
void stand_ins_copy(struct parcel *parcel, zval *value, zval *copy);
