/*
 * What a worker's requests take turns at: a connection, which has room for one, or a pool. Turns are first come, first
 * served, and a wait that could never end is refused.
 */
#pragma once

#include "engine/request.h"

struct grant;

struct lock_kind {
    const char *noun;
    bool ends_first;
    /* Each must release the grant. The first is for a request's end; the second runs no PHP code, for when that died.
     */
    void (*finish)(struct grant *grant);
    void (*abandon)(struct grant *grant);
};

struct lock {
    const struct lock_kind *kind;
    size_t room;
    struct list grants;
    struct list waiters;
    uint64_t last_search;
};

struct grant {
    struct lock *lock;
    struct request *request;
    struct list in_lock; /* among the waiters, and then among the grants */
    struct list in_request;
    void *loan; /* the lock's user's */
};

/* Yoke\ConnectionException. */
extern zend_class_entry *lock_exception_class;

void lock_init(struct lock *lock, const struct lock_kind *kind, size_t room);

/* For the running request, which must not have it. Returns NULL with an exception. The lock must outlive the call. */
struct grant *lock_acquire(struct lock *lock);

/* Frees the grant, and passes the turn on. */
void lock_release(struct grant *grant);

static inline struct grant *lock_first_grant_of(const struct request *request)
{
    return list_is_empty(&request->grants) ? NULL : CONTAINER_OF(request->grants.next, struct grant, in_request);
}

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `grant`
#define LOCK_EACH_GRANT_OF(request, grant)                                    \
    for (struct grant *grant = lock_first_grant_of(request); (grant) != NULL; \
         (grant) = (grant)->in_request.next == &(request)->grants             \
                       ? NULL                                                 \
                       : CONTAINER_OF((grant)->in_request.next, struct grant, in_request))
// NOLINTEND(bugprone-macro-parentheses)
