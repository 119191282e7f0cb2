#include "engine/connections/connection.h"

#include "engine/connections/clients.h"
#include "engine/connections/handles.h"
#include "engine/connections/sql_locks.h"
#include "engine/recycle.h"
#include "engine/scheduler.h"
#include "engine/state/session_globals.h"

#include <zend_exceptions.h>

#include <fnmatch.h>

static void finish(struct grant *grant);
static void abandon(struct grant *grant);

static const struct lock_kind connection_kind = {.noun = "connection", .finish = finish, .abandon = abandon};

static WORKER_LOCAL struct list named;

void connections_startup(void)
{
    calls_startup();
    streams_startup();
    /* There nothing overlaps, and PHP itself ends what a request leaves. */
    if (!engine.setup.is_classic)
        handles_startup();
}

struct connection *connection_create(const struct client *client)
{
    struct connection *connection = pemalloc(sizeof(*connection), true);
    *connection = (struct connection){.client = client, .references = 1, .socket = -1};
    lock_init(&connection->lock, &connection_kind, 1);
    list_init(&connection->handles);
    list_init(&connection->orphans);
    list_init(&connection->by_name);
    return connection;
}

struct connection *connection_named(const struct client *client, const zend_string *name)
{
    if (named.next == NULL)
        list_init(&named);
    for (struct list *link = named.next; link != &named; link = link->next) {
        struct connection *connection = CONTAINER_OF(link, struct connection, by_name);
        if (connection->client == client && zend_string_equals(connection->name, name)) {
            connection->references++;
            return connection;
        }
    }
    struct connection *connection = connection_create(client);
    connection->name = zend_string_init(ZSTR_VAL(name), ZSTR_LEN(name), true);
    list_append(&named, &connection->by_name);
    return connection;
}

static void let_go(struct connection *connection)
{
    struct grant *grant = connection_grant(connection);
    connection->calls = connection->unread_statements = connection->marks = connection->unanswered_writes = 0;
    memset(connection->locks_held, 0, sizeof(connection->locks_held));
    connection->serves_session = connection->may_hold_locks = false;
    connection->resp = (struct resp){0};
    if (grant != NULL)
        lock_release(grant);
}

void connection_unref(struct connection *connection)
{
    if (--connection->references > 0)
        return;
    /* With no object left, only a connection that can be found again is worth owning. */
    if (connection->name == NULL && connection->forget == NULL)
        let_go(connection);
    if (connection_grant(connection) != NULL)
        return;
    if (connection->forget != NULL)
        connection->forget(connection);
    list_remove(&connection->by_name);
    free(connection->name);
    free(connection->origin);
    free(connection);
}

void connection_release(struct connection *connection)
{
    connection->references++;
    let_go(connection);
    connection_unref(connection);
}

struct connection *connection_of_grant(const struct grant *grant)
{
    return grant->lock->kind == &connection_kind ? CONTAINER_OF(grant->lock, struct connection, lock) : NULL;
}

bool connection_claim(struct connection *connection, enum role role)
{
    if (current_request == NULL || worker.is_forked_child)
        return true;
    if (!connection_is_ours(connection) && lock_acquire(&connection->lock) == NULL)
        return false;
    connection->serves_session |= current_request->lock_wait_depth > 0;
    if (role == ROLE_CONNECT)
        connection->is_spoiled = false;
    if (connection->is_spoiled && role != ROLE_CLOSE && role != ROLE_DESTRUCT) {
        zend_throw_exception_ex(lock_exception_class, 0,
                                "This %s connection cannot be used: a request ended in the middle of an exchange on it",
                                connection->client->name);
        return false;
    }
    return true;
}

static int enter(struct connection *connection)
{
    if (current_request == NULL || connection == NULL)
        return -1;
    int outer_socket = current_request->last_socket;
    connection->calls++;
    current_request->last_socket = -1;
    return outer_socket;
}

static enum call_ending leave(struct connection *connection, int outer_socket, enum call_ending ending)
{
    if (current_request == NULL || connection == NULL)
        return ending;
    connection->calls -= connection->calls > 0;
    connection->is_spoiled |= ending == CALL_CUT || (ending == CALL_DIED && connection->client->loses_its_place);
    if (current_request->last_socket >= 0)
        connection->socket = current_request->last_socket;
    else
        current_request->last_socket = outer_socket;
    return ending;
}

enum call_ending connection_call(struct connection *first, struct connection *second, zend_execute_data *call,
                                 zval *result)
{
    int outer_socket = enter(first);
    enter(second);
    enum call_ending ending = call_run_original(call, result);
    return leave(first, outer_socket, leave(second, -1, ending));
}

enum call_ending connection_run(struct connection *connection, void (*code)(void *), void *argument)
{
    int outer_socket = enter(connection);
    return leave(connection, outer_socket,
                 call_run(connection->client->is_curl ? CALL_UNKNOWN : CALL_EXCHANGE, code, argument));
}

enum connection_status connection_status(struct connection *connection)
{
    enum connection_status status = connection->client->status(connection);
    bool is_gone = status == CONNECTION_CLOSED && list_is_empty(&connection->handles);
    return connection->is_spoiled && !is_gone ? CONNECTION_MID_EXCHANGE : status;
}

static bool is_free_to_go(struct connection *connection)
{
    /* A save handler's lock may live on the connection, and whoever took it over could wait for another worker's. */
    bool holds_session =
        connection->serves_session && session_globals != NULL && PS(session_status) == php_session_active;
    return connection->calls == 0 && connection->unread_statements == 0 && connection->unanswered_writes == 0 &&
           (!sql_locks_are_held(connection) || connection->has_bootstraps_lock) && !holds_session &&
           connection_status(connection) <= CONNECTION_CLOSED;
}

/* PHP code can end any of the grants, so each is taken from the head of the list, and put back at its end. */
void connections_yield(void)
{
    struct request *request = current_request;
    if (request == NULL || list_is_empty(&request->grants) || !scheduler_can_park())
        return;
    size_t left = 0;
    LOCK_EACH_GRANT_OF(request, grant)
    left += connection_of_grant(grant) != NULL;
    for (; left > 0 && EG(exception) == NULL; left--) {
        struct connection *connection = NULL;
        LOCK_EACH_GRANT_OF(request, grant)
        {
            if ((connection = connection_of_grant(grant)) != NULL)
                break;
        }
        if (connection == NULL)
            return;
        list_remove(&connection_grant(connection)->in_request);
        list_append(&request->grants, &connection_grant(connection)->in_request);
        connection->references++;
        if (connection->calls == 0)
            handles_free_orphans(connection);
        if (connection_is_ours(connection) && EG(exception) == NULL && is_free_to_go(connection))
            let_go(connection);
        connection_unref(connection);
    }
}

static void tidy(void *connection)
{
    ((struct connection *)connection)->client->tidy(connection);
}

static void roll_back(void *connection)
{
    ((struct connection *)connection)->client->roll_back(connection);
}

static void unlock(void *connection)
{
    ((struct connection *)connection)->client->unlock(connection);
}

static void run_or_die(struct connection *connection, void (*code)(void *))
{
    if (connection_run(connection, code, connection) == CALL_DIED)
        zend_bailout();
}

/* Never inside a transaction, which UNLOCK TABLES would commit. */
static void unlock_if_needed(struct connection *connection)
{
    if (connection->may_hold_locks && !connection->has_bootstraps_lock &&
        connection_status(connection) == CONNECTION_IDLE) {
        run_or_die(connection, unlock);
        connection->may_hold_locks = EG(exception) != NULL;
    }
}

enum connection_status connection_tidy(struct connection *connection)
{
    handles_free_orphans(connection);
    if (connection->client->tidy != NULL)
        run_or_die(connection, tidy);
    unlock_if_needed(connection);
    return connection_status(connection);
}

static void spoil(struct connection *connection)
{
    connection->is_spoiled = true;
    recycle_now("a request was ended in the middle of an exchange on a lasting connection");
}

static void put_right(struct connection *connection)
{
    /* One that only garbage refers to is not a lasting one. */
    gc_collect_cycles();
    enum connection_status status = connection_tidy(connection);
    if (status == CONNECTION_IN_TRANSACTION) {
        log_warn("A request left a transaction open on a lasting connection, and it is rolled back",
                 LOG_TEXT("client", connection->client->name), LOG_NUMBER("worker_id", worker.post.id),
                 request_id_field());
        recycle_now("a transaction was left open on a lasting connection");
    }
    if (status >= CONNECTION_IN_TRANSACTION && connection->client->roll_back != NULL &&
        (status == CONNECTION_IN_TRANSACTION || connection->forget != NULL))
        run_or_die(connection, roll_back);
    unlock_if_needed(connection);
    if (status == CONNECTION_MID_EXCHANGE || connection_status(connection) >= CONNECTION_IN_TRANSACTION)
        spoil(connection);
}

static void finish(struct grant *grant)
{
    struct connection *connection = connection_of_grant(grant);
    connection->references++;
    if (connection_tidy(connection) >= CONNECTION_IN_TRANSACTION)
        put_right(connection);
    handles_free_orphans(connection);
    /* With an exception pending the client could not be asked, so its word does not count. */
    if (EG(exception) == NULL)
        let_go(connection);
    connection_unref(connection);
}

static void abandon(struct grant *grant)
{
    struct connection *connection = connection_of_grant(grant);
    spoil(connection);
    connection_release(connection);
}

enum role connection_role(const struct client *client, const zend_function *function)
{
    char name[128];
    const zend_class_entry *class = function->common.scope;
    (void)snprintf(name, sizeof(name), "%s%s%s", class != NULL ? ZSTR_VAL(class->name) : "", class != NULL ? "::" : "",
                   ZSTR_VAL(function->common.function_name));
    zend_str_tolower(name, strlen(name));
    for (const struct role_rule *rule = client->rules; rule->pattern != NULL; rule++) {
        if (fnmatch(rule->pattern, name, 0) == 0)
            return rule->role;
    }
    return ROLE_OTHER;
}

void connection_ask(const char *class, zend_object *object, const char *function, const char *text, zval *result)
{
    zend_class_entry *scope = class != NULL ? zend_hash_str_find_ptr(CG(class_table), class, strlen(class)) : NULL;
    HashTable *table = scope != NULL ? &scope->function_table : CG(function_table);
    zend_function *found = zend_hash_str_find_ptr(table, function, strlen(function));
    ZVAL_NULL(result);
    if (found == NULL || found->type != ZEND_INTERNAL_FUNCTION || EG(exception) != NULL)
        return;
    zval arguments[2];
    ZVAL_OBJ_COPY(&arguments[0], object);
    ZVAL_NULL(&arguments[1]);
    if (text != NULL)
        ZVAL_STRING(&arguments[1], text);
    if (scope != NULL)
        zend_call_known_function(found, object, object->ce, result, text != NULL, &arguments[1], NULL);
    else
        zend_call_known_function(found, NULL, NULL, result, text != NULL ? 2 : 1, arguments, NULL);
    if (EG(exception) != NULL && !zend_is_unwind_exit(EG(exception)))
        zend_clear_exception();
    if (Z_ISUNDEF_P(result))
        ZVAL_NULL(result);
    zval_ptr_dtor(&arguments[1]);
    zval_ptr_dtor(&arguments[0]);
}
