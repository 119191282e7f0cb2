#include "engine/connections/pool.h"

#include "base/clock.h"
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"
#include "engine/descriptors.h"
#include "engine/graveyard.h"
#include "engine/scheduler.h"

#include <zend_exceptions.h>

#include <sys/poll.h>
#include <sys/stat.h>

/* A socket that the loop has just seen open is not worth two system calls. */
#define TRUSTED_FOR_NS NS_PER_MS

/* What the factory made: a connection, or an object of the application's around one. */
struct item {
    struct list in_idle;
    zval value;
    uint64_t idle_since_ns;
    int socket;
    ino_t inode; /* 0 if its socket is not known */
    bool is_vouched_for;
    bool may_get_late_reply;
    bool is_the_bootstraps; /* what was done with it went unwatched, so no request gets it */
};

static WORKER_LOCAL struct list pools;

/* In classic mode a pool does not outlast its request, and nobody else can ask it. */
static bool is_in_request(void)
{
    return current_request != NULL && !worker.is_classic;
}

static struct pool *pool_of(const struct grant *grant)
{
    return CONTAINER_OF(grant->lock, struct pool, lock);
}

static struct item *longest_idle(const struct pool *pool)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a dropped item has left the list
    return list_is_empty(&pool->idle) ? NULL : CONTAINER_OF(pool->idle.next, struct item, in_idle);
}

static void drop(struct item *item)
{
    zval value = item->value;
    list_remove(&item->in_idle);
    free(item);
    zval_ptr_dtor(&value);
}

static void note_socket(struct item *item, int socket)
{
    struct stat status;
    if (socket >= 0 && socket != item->socket) {
        item->socket = socket;
        item->inode = fstat(socket, &status) == 0 ? status.st_ino : 0;
    }
}

/* A server that restarts, or tires of a client, closes its end. That shows without a round trip. */
static bool is_usable(const struct pool *pool, const struct item *item)
{
    uint64_t now_ns = clock_now_ns();
    struct stat status;
    if (now_ns - item->idle_since_ns >= pool->max_idle_ns || (item->is_the_bootstraps && is_in_request()))
        return false;
    bool was_seen_open = descriptors_is_kept(item->socket) && now_ns - scheduler_heard_ns() < TRUSTED_FOR_NS;
    if (item->inode == 0 || (item->is_vouched_for && was_seen_open))
        return true;
    short bad_news = item->may_get_late_reply ? POLLIN : POLLRDHUP;
    return ppoll(&(struct pollfd){item->socket, bad_news, 0}, 1, &(struct timespec){0}, NULL) == 0 &&
           fstat(item->socket, &status) == 0 && status.st_ino == item->inode;
}

/* Returns a reference, or NULL if the item is not itself a connection. */
static struct connection *connection_in(const struct item *item)
{
    if (Z_TYPE(item->value) != IS_OBJECT)
        return streams_connection_of(&item->value);
    struct connection *connection = handles_connection_of(Z_OBJ(item->value));
    if (connection != NULL)
        connection->references++;
    return connection;
}

static struct item *make_item(struct pool *pool)
{
    zval value;
    if (current_request != NULL)
        current_request->last_socket = -1;
    call_user_function(NULL, NULL, &pool->factory, &value, 0, NULL);
    if (EG(exception) == NULL && Z_TYPE(value) != IS_OBJECT && Z_TYPE(value) != IS_RESOURCE)
        zend_throw_exception_ex(lock_exception_class, 0, "A pool's factory must return an object or a stream, not %s",
                                zend_zval_type_name(&value));
    if (EG(exception) != NULL) {
        zval_ptr_dtor(&value);
        return NULL;
    }
    struct item *item = pemalloc(sizeof(*item), true);
    *item = (struct item){.value = value, .socket = -1, .is_the_bootstraps = !is_in_request()};
    list_init(&item->in_idle);
    if (Z_TYPE(value) == IS_OBJECT && handles_connection_of(Z_OBJ(value)) != NULL)
        handles_connection_of(Z_OBJ(value))->is_pooled = true;
    if (current_request != NULL)
        note_socket(item, current_request->last_socket);
    return item;
}

/* The most recently used, so that those which a quieter time does not need grow old. */
static struct item *take_item(struct pool *pool)
{
    while (!list_is_empty(&pool->idle) && EG(exception) == NULL) {
        struct item *item = CONTAINER_OF(pool->idle.previous, struct item, in_idle);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): a dropped item has left the list
        if (is_usable(pool, item)) {
            list_remove(&item->in_idle);
            return item;
        }
        drop(item);
    }
    return EG(exception) == NULL ? make_item(pool) : NULL;
}

static void put_item(struct pool *pool, struct item *item)
{
    item->idle_since_ns = clock_now_ns();
    list_append(&pool->idle, &item->in_idle);
}

/* Which connections an application's object has inside is unknown, so it answers for all of the request's. */
static enum connection_status worst_status(void)
{
    enum connection_status worst = CONNECTION_IDLE;
    LOCK_EACH_GRANT_OF(current_request, grant)
    {
        struct connection *connection = connection_of_grant(grant);
        enum connection_status status = connection != NULL ? connection_status(connection) : CONNECTION_IDLE;
        if (status == CONNECTION_ENGAGED && streams_is_owed_reply(connection))
            status = CONNECTION_MID_EXCHANGE;
        worst = status >= CONNECTION_IN_TRANSACTION ? MAX(worst, status) : worst;
    }
    return worst == CONNECTION_IDLE && request_came_apart(current_request) ? CONNECTION_CLOSED : worst;
}

static enum connection_status inspect(struct item *item)
{
    struct connection *connection = connection_in(item);
    if (connection == NULL)
        return Z_TYPE(item->value) == IS_RESOURCE && Z_RES_TYPE(item->value) < 0 ? CONNECTION_CLOSED : worst_status();
    enum connection_status status = CONNECTION_IDLE;
    if (connection_grant(connection) == NULL)
        connection_claim(connection, ROLE_CLOSE);
    if (connection_is_ours(connection)) {
        status = connection_tidy(connection);
        if (connection->doubt == DOUBT_ANY_REPLY && request_came_apart(current_request))
            status = CONNECTION_CLOSED;
        if (status == CONNECTION_IDLE && EG(exception) == NULL && connection->calls == 0)
            connection_release(connection);
    }
    item->is_vouched_for = !connection->client->loses_its_place;
    item->may_get_late_reply = connection->doubt == DOUBT_MORE_REPLIES;
    if (!connection->client->is_curl)
        note_socket(item, connection->socket);
    connection_unref(connection);
    return status;
}

static void end_loan(struct grant *grant)
{
    zend_object *pool = &pool_of(grant)->object;
    lock_release(grant);
    OBJ_RELEASE(pool);
}

/* A connection in doubt is closed, which ends its transaction and all that an ORM remembers of it. */
static void take_back(struct grant *grant)
{
    struct item *item = grant->loan;
    if (item != NULL) {
        enum connection_status status = inspect(item);
        grant->loan = NULL;
        if (status == CONNECTION_IN_TRANSACTION)
            log_warn("A request left a transaction open on a pooled connection, which is closed",
                     LOG_NUMBER("worker_id", worker.post.id), request_id_field());
        if ((status == CONNECTION_IDLE || status == CONNECTION_ENGAGED) && EG(exception) == NULL)
            put_item(pool_of(grant), item);
        else
            drop(item);
    }
    end_loan(grant);
}

static void abandon(struct grant *grant)
{
    struct item *item = grant->loan;
    if (item != NULL)
        graveyard_add(&item->value);
    free(item);
    graveyard_add_counted((zend_refcounted *)&pool_of(grant)->object);
    lock_release(grant);
}

static const struct lock_kind pool_kind = {
    .noun = "pool",
    .ends_first = true,
    .finish = take_back,
    .abandon = abandon,
};

static struct grant *find_loan(const struct pool *pool)
{
    LOCK_EACH_GRANT_OF(current_request, grant)
    {
        if (grant->lock == &pool->lock)
            return grant;
    }
    return NULL;
}

/* The bootstrap borrows for as long as nobody else can ask. */
static void lend_outside_request(struct pool *pool, zval *result)
{
    struct item *item = take_item(pool);
    if (item != NULL) {
        ZVAL_COPY(result, &item->value);
        put_item(pool, item);
    }
}

static struct grant *begin_loan(struct pool *pool)
{
    struct grant *grant = lock_acquire(&pool->lock);
    bool is_cancelled = grant == NULL;
    if (is_cancelled && (grant = find_loan(pool)) != NULL)
        lock_release(grant);
    if (is_cancelled)
        return NULL;
    GC_ADDREF(&pool->object);
    grant->loan = take_item(pool);
    if (grant->loan != NULL)
        return grant;
    end_loan(grant);
    return NULL;
}

void pool_get(struct pool *pool, zval *result)
{
    if (!is_in_request()) {
        lend_outside_request(pool, result);
        return;
    }
    struct grant *grant = find_loan(pool);
    if (grant == NULL)
        grant = begin_loan(pool);
    if (grant != NULL && grant->loan == NULL)
        zend_throw_exception(lock_exception_class, "The pool's factory has not returned for this request", 0);
    else if (grant != NULL)
        ZVAL_COPY(result, &((struct item *)grant->loan)->value);
}

void pool_release(struct pool *pool)
{
    struct grant *grant = current_request != NULL ? find_loan(pool) : NULL;
    if (grant == NULL || grant->loan == NULL)
        return;
    const zval *value = &((struct item *)grant->loan)->value;
    bool is_wrapper = Z_TYPE_P(value) == IS_OBJECT && handles_connection_of(Z_OBJ_P(value)) == NULL;
    take_back(grant);
    if (is_wrapper)
        connections_yield();
}

void pool_open(struct pool *pool, zval *factory, size_t size, uint64_t max_idle_ns)
{
    lock_init(&pool->lock, &pool_kind, size);
    ZVAL_COPY(&pool->factory, factory);
    pool->max_idle_ns = max_idle_ns;
    list_init(&pool->idle);
    if (pools.next == NULL)
        list_init(&pools);
    list_append(&pools, &pool->among_pools);
}

void pool_close(struct pool *pool)
{
    if (Z_ISUNDEF(pool->factory))
        return;
    list_remove(&pool->among_pools);
    while (longest_idle(pool) != NULL)
        drop(longest_idle(pool));
    zval_ptr_dtor(&pool->factory);
}

void pool_list_values(struct pool *pool, zend_get_gc_buffer *values)
{
    if (Z_ISUNDEF(pool->factory))
        return;
    zend_get_gc_buffer_add_zval(values, &pool->factory);
    for (struct list *link = pool->idle.next; link != &pool->idle; link = link->next)
        zend_get_gc_buffer_add_zval(values, &CONTAINER_OF(link, struct item, in_idle)->value);
}

/* Any idle item at all, if `now_ns` is CLOCK_NEVER. */
static struct item *find_expired(uint64_t now_ns)
{
    for (struct list *link = pools.next; link != NULL && link != &pools; link = link->next) {
        const struct pool *pool = CONTAINER_OF(link, struct pool, among_pools);
        struct item *item = longest_idle(pool);
        if (item != NULL && now_ns >= clock_after(item->idle_since_ns, pool->max_idle_ns, 1))
            return item;
    }
    return NULL;
}

static void drop_expired(void)
{
    for (struct item *item; EG(exception) == NULL && (item = find_expired(clock_now_ns())) != NULL;)
        drop(item);
}

bool pools_expire(uint64_t now_ns)
{
    if (find_expired(now_ns) != NULL)
        scheduler_run_chore(drop_expired);
    return find_expired(CLOCK_NEVER) != NULL;
}
