#include "engine/connections/lock.h"

#include "base/clock.h"
#include "engine/guard.h"
#include "engine/scheduler.h"
#include "engine/tasks/tasks.h"

#include <zend_exceptions.h>

/* A wait for a session or a task can close a cycle later, and knows nothing of locks. */
#define CYCLE_SEARCH_INTERVAL_NS (500 * NS_PER_MS)

zend_class_entry *lock_exception_class;

static WORKER_LOCAL uint64_t searches;

void lock_init(struct lock *lock, const struct lock_kind *kind, size_t room)
{
    *lock = (struct lock){.kind = kind, .room = room};
    list_init(&lock->grants);
    list_init(&lock->waiters);
}

static void award(struct grant *grant)
{
    struct list *held = &grant->request->grants;
    grant->lock->room--;
    grant->request->awaited_lock = NULL;
    list_remove(&grant->in_lock);
    list_append(&grant->lock->grants, &grant->in_lock);
    list_append(grant->lock->kind->ends_first ? held->next : held, &grant->in_request);
}

/* Whether some chain of waits from this lock leads to a request that waits for no other. */
static bool can_come_free(struct lock *lock) // NOLINT(misc-no-recursion): once for each lock
{
    if (lock->last_search == searches)
        return false;
    lock->last_search = searches;
    for (struct list *link = lock->grants.next; link != &lock->grants; link = link->next) {
        const struct request *holder = CONTAINER_OF(link, struct grant, in_lock)->request;
        for (const struct request *task; (task = task_awaited_by(holder)) != NULL;)
            holder = task;
        if (holder->awaited_request != NULL && !holder->is_woken)
            holder = holder->awaited_request;
        if (holder->awaited_lock == NULL || can_come_free(holder->awaited_lock))
            return true;
    }
    return false;
}

static void wait_for_turn(struct lock *lock)
{
    while (current_request->awaited_lock != NULL) {
        searches++;
        if (!can_come_free(lock)) {
            zend_throw_exception_ex(lock_exception_class, 0,
                                    "Deadlock: this %s is held by a request that is waiting for this one. Use shared "
                                    "connections, pools and the session in the same order in every request",
                                    lock->kind->noun);
            return;
        }
        uint64_t until_ns = scheduler_read_clock() + CYCLE_SEARCH_INTERVAL_NS;
        bool is_for_session = current_request->lock_wait_depth > 0;
        enum wait_result result =
            scheduler_wait_in_line(NULL, until_ns, is_for_session ? WAIT_EXCLUSIVE : WAIT_OVERLAPPING);
        if (result == WAIT_REFUSED)
            zend_throw_exception_ex(lock_exception_class, 0,
                                    "This %s is in use by another request, and this one cannot wait for it inside a "
                                    "destructor, an autoloader or the compiler",
                                    lock->kind->noun);
        if (result == WAIT_REFUSED || result == WAIT_CANCELLED)
            return;
    }
}

/* A request that is cancelled just as its turn comes keeps the grant, which then ends with it. */
static struct grant *queue(struct grant *grant)
{
    struct request *request = grant->request;
    volatile bool has_died = true;
    request->awaited_lock = grant->lock;
    list_append(&grant->lock->waiters, &grant->in_lock);
    const zend_object *earlier_exception = EG(exception);
    GUARD_TRY
    {
        wait_for_turn(grant->lock);
        has_died = false;
    }
    GUARD_END;
    bool is_granted = request->awaited_lock == NULL;
    if (!is_granted) {
        request->awaited_lock = NULL;
        list_remove(&grant->in_lock);
        free(grant);
    }
    if (has_died)
        zend_bailout();
    return is_granted && EG(exception) == earlier_exception ? grant : NULL;
}

struct grant *lock_acquire(struct lock *lock)
{
    struct grant *grant = pemalloc(sizeof(*grant), true);
    *grant = (struct grant){.lock = lock, .request = current_request};
    list_init(&grant->in_lock);
    if (lock->room == 0)
        return queue(grant);
    award(grant);
    return grant;
}

void lock_release(struct grant *grant)
{
    struct lock *lock = grant->lock;
    list_remove(&grant->in_lock);
    list_remove(&grant->in_request);
    free(grant);
    lock->room++;
    if (!list_is_empty(&lock->waiters)) {
        struct grant *next = CONTAINER_OF(lock->waiters.next, struct grant, in_lock);
        award(next);
        scheduler_wake(next->request);
    }
}
