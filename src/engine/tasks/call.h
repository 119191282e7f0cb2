/* A task as it travels: a closure's code and class scope, the values that it captured, and its arguments. */
#pragma once

#include "engine/tasks/parcel.h"

struct call_arguments {
    zval *positional;
    uint32_t count;
    HashTable *named; /* may be NULL */
};

/* Fills and seals the parcel. Returns false with an exception thrown, which names what cannot be sent. */
bool call_pack(struct parcel *parcel, zval *closure, struct call_arguments arguments);

/* All zeros at first. Its values are the caller's to release, however unpacking ends. */
struct call {
    struct parcel_reader reader;
    zval closure;
    zval arguments; /* an array, with names as keys for the named ones */
};

/* Can run PHP code. Returns false with an exception thrown. */
bool call_unpack(const struct parcel *parcel, struct call *call);
