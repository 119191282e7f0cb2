/*
 * Keeps overlapping requests apart on a connection that they share.
 *
 * Every built-in call on a connection first claims it for its request, or waits in line. The claim lasts until the
 * request ends, or until it sleeps with nothing under way. At the end, whatever was left open is put right before the
 * next request's turn. All that differs between the clients is in a `struct client`.
 */
#pragma once

#include "engine/connections/lock.h"
#include "engine/connections/resp.h"
#include "engine/hooks/calls.h"

enum connection_status {
    CONNECTION_IDLE,
    CONNECTION_CLOSED,
    CONNECTION_ENGAGED, /* the owner may have something under way, which `tidy` ends without loss */
    CONNECTION_IN_TRANSACTION,
    CONNECTION_MID_EXCHANGE,
};

/* What a call does, as far as ownership goes. */
enum role {
    ROLE_OTHER,
    ROLE_CONNECT,
    ROLE_CLOSE,
    ROLE_DESTRUCT, /* a built-in destructor, which can talk to the server */
    ROLE_SEND,     /* asks something that a later call reads */
    ROLE_READ,     /* reads a part of the answer */
    ROLE_READ_ALL, /* reads or discards the rest */
    ROLE_SQL,      /* takes the text of a statement */
    ROLE_BEGIN,
    ROLE_WATCH,
    ROLE_END,
};

struct role_rule {
    const char *pattern; /* for fnmatch(), on a function's name or "class::method", in lower case */
    enum role role;
};

/* What an earlier request may have left on a socket stream that looked whole. */
enum doubt {
    DOUBT_NONE,
    DOUBT_MORE_REPLIES, /* it wrote more often than it read: bytes that come before the next turn are its */
    DOUBT_ANY_REPLY,    /* it wrote, and nobody has ever read: nobody may */
};

/* The locks of connections/sql_locks.h. Freeing one of a kind does nothing to the others. */
enum sql_lock_kind {
    SQL_LOCK_NAMED,
    SQL_LOCK_SHARED,
    SQL_LOCK_TABLES,
    SQL_LOCK_KINDS,
};

struct connection;

/* An extension that makes connections. Only `name` and `status` are required. */
struct client {
    const char *name;
    const char *module;            /* all its functions are guarded */
    const char *roots[4];          /* classes, in lower case, whose objects are connections */
    const char *parts[3];          /* classes whose objects belong to the connection that made them */
    const struct role_rule *rules; /* the first that matches holds; ends with an empty one */
    bool is_curl;
    bool loses_its_place; /* after a fatal error inside a call, it would take the old reply for the next one */

    void (*startup)(void);

    /* These three are called by the owner. `status` waits for nothing and changes nothing that the script can see. */
    enum connection_status (*status)(struct connection *connection);
    void (*tidy)(struct connection *connection); /* at each request's end, before the status is judged */
    void (*roll_back)(struct connection *connection);
    void (*unlock)(struct connection *connection); /* frees all locks that outlast a transaction; none is open */

    /* After each call that returned. */
    void (*observe)(struct connection *connection, zend_execute_data *call, zval *result);

    /* Before a call of ROLE_CONNECT: what PHP keeps the connection under, if it is persistent. The caller frees it. */
    zend_string *(*persistent_name)(zend_execute_data *call);

    /* The connection of a call that names none. */
    struct connection *(*implied)(zend_execute_data *call);
};

struct connection {
    struct lock lock;
    const struct client *client;
    size_t references;   /* handles, calls, and whoever else needs it to stay; the owner needs none */
    struct list handles; /* its PHP objects, roots first */
    struct list orphans; /* those of them that only wait for the owner to free them */
    struct list by_name;
    zend_string *name;   /* if it is persistent, and so outlasts its objects */
    zend_string *origin; /* the client's note of how it was opened */
    void (*forget)(struct connection *connection);
    zend_long resource;
    int socket; /* the one that it last waited on, or -1; it may be stale */
    bool is_pooled;
    bool is_spoiled;  /* an exchange was cut short, so it may only be closed or opened again */
    enum doubt doubt; /* any but DOUBT_NONE holds a reference */
    bool has_bootstraps_lock;

    /* The owner's, and cleared when it lets go. */
    uint32_t calls;
    uint32_t unread_statements;
    uint32_t marks; /* the client's */
    uint32_t unanswered_writes;
    uint32_t locks_held[SQL_LOCK_KINDS];
    bool may_hold_locks;
    struct resp resp;
    bool serves_session;
};

/* Once in the host. */
void connections_startup(void);

/* The running request sleeps, or flushes a stream: gives up its connections that have nothing under way. */
void connections_yield(void);

/* Both return a reference. */
struct connection *connection_create(const struct client *client);
struct connection *connection_named(const struct client *client, const zend_string *name);
void connection_unref(struct connection *connection);

/* NULL if nobody has it. */
static inline struct grant *connection_grant(const struct connection *connection)
{
    const struct list *grants = &connection->lock.grants;
    return list_is_empty(grants) ? NULL : CONTAINER_OF(grants->next, struct grant, in_lock);
}

static inline bool connection_is_ours(const struct connection *connection)
{
    return connection_grant(connection) != NULL && connection_grant(connection)->request == current_request;
}

/* NULL if the grant is a pool's. */
struct connection *connection_of_grant(const struct grant *grant);

/* Hold a reference meanwhile. Returns false with an exception. Outside a request there is nothing to claim. */
bool connection_claim(struct connection *connection, enum role role);

/* Lets go without a look at its state. Harmless if nobody has it. */
void connection_release(struct connection *connection);

/* Runs the wrapped function, or other code, on claimed connections. `second` may be NULL. */
enum call_ending connection_call(struct connection *first, struct connection *second, zend_execute_data *call,
                                 zval *result);
enum call_ending connection_run(struct connection *connection, void (*code)(void *), void *argument);

/* For the owner. The second first ends all that can be ended without loss. */
enum connection_status connection_status(struct connection *connection);
enum connection_status connection_tidy(struct connection *connection);

enum role connection_role(const struct client *client, const zend_function *function);

/* Calls a built-in for a client. `result` is null if it threw; the exception is dropped. `class` is in lower case. */
void connection_ask(const char *class, zend_object *object, const char *function, const char *text, zval *result);
