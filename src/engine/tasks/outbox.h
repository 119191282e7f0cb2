/* The tasks that this worker has started, from their dispatch until their results are here: the front of its lane. */
#pragma once

#include "base/list.h"
#include "engine/tasks/parcel.h"

#define OUTBOX_NO_SLOT UINT32_MAX

struct promise {
    struct list *waiters; /* woken when it settles */
    struct parcel parcel; /* the task until it is sent; the result once it is settled */
    uint32_t slot;        /* OUTBOX_NO_SLOT unless its task is in flight */
    uint64_t settled_ns;  /* 0 until then */
    bool has_failed;      /* the parcel's bytes are then a message */
};

/* Sends the promise's parcel, and frees that. Returns -ENOSPC if the pool is full. */
int outbox_send(struct promise *promise, const zend_op_array *code);

/* Cancels its task, if that is in flight, and forgets the promise. */
void outbox_cancel(struct promise *promise);

/* Settles the promises whose results have come. */
void outbox_collect(void);

/* Asks for the bell to be rung for the next result. Returns false if there is something to collect already. */
bool outbox_sleep(void);

void outbox_close(void);
