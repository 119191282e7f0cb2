/*
 * PHP values as bytes, for another worker of the same engine. Only the engine writes them, so a reader checks nothing.
 * The objects of one parcel are serialised together, at its end, so that two references to one object stay one object.
 */
#pragma once

#include "engine/engine.h"

enum parcel_fault {
    PARCEL_SOUND,
    PARCEL_RESOURCE,
    PARCEL_OBJECT, /* of a class that cannot be serialised, or any object without ASYNC_BOOTSTRAP */
    PARCEL_TOO_LARGE,
    PARCEL_TOO_DEEP,
    PARCEL_EXPRESSION,
};

/* All zeros is an empty one. After a fault, writing does nothing. The bytes are not on PHP's heap. */
struct parcel {
    char *bytes;
    size_t length;
    size_t capacity;
    zend_array *objects;
    enum parcel_fault fault;
    const char *culprit; /* the type of the resource, or the object's class */
    bool is_culprit_serializable;
    bool has_unseen_data; /* some object chooses its own, which only sealing can check */
};

void parcel_begin(struct parcel *parcel);
void parcel_put(struct parcel *parcel, const void *bytes, size_t length);
#define PARCEL_PUT(parcel, variable) parcel_put(parcel, &(variable), sizeof(variable))

/* `text` may be NULL. */
void parcel_put_string(struct parcel *parcel, const zend_string *text);

/* Runs no PHP code. */
void parcel_put_value(struct parcel *parcel, zval *value);

/* Notes the fault, if this value cannot be serialised at that depth. Returns whether the parcel is still sound. */
bool parcel_admits(struct parcel *parcel, zval *value, unsigned depth);

/* Serialises the objects, which can run PHP code. Returns false after a fault or an exception. */
bool parcel_seal(struct parcel *parcel);

/* What the fault is, as words that follow the value's name: "holds a resource (stream)". */
zend_string *parcel_describe_fault(const struct parcel *parcel);

/* Runs no PHP code: the objects of a parcel that was never sealed go to the graveyard. */
void parcel_free(struct parcel *parcel);

struct parcel_reader {
    const char *next;
    zval objects; /* the caller's to release */
};

/* Unserialises the objects, which can run PHP code. Returns false with an exception thrown. */
bool parcel_open(const struct parcel *parcel, struct parcel_reader *reader);

static inline void parcel_take(struct parcel_reader *reader, void *bytes, size_t length)
{
    memcpy(bytes, reader->next, length);
    reader->next += length;
}
#define PARCEL_TAKE(reader, variable) parcel_take(reader, &(variable), sizeof(variable))

zend_string *parcel_take_string(struct parcel_reader *reader);
void parcel_take_value(struct parcel_reader *reader, zval *value);
