/* The pgsql extension, which keeps links of its own: one for each connection string, and a default one. */
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"
#include "engine/connections/sql_locks.h"
#include "engine/hooks/functions.h"

/* PGSQL_CONNECT_FORCE_NEW, and libpq's PGTransactionStatusType. */
#define FORCE_NEW 2
enum {
    TRANSACTION_IDLE,
    TRANSACTION_ACTIVE,
    TRANSACTION_OPEN,
    TRANSACTION_FAILED
};

/* A link in the middle of a COPY has results without end. */
#define MAX_UNREAD_RESULTS 1000

/* That of the link opened last, by the handle of its object, which may be gone. */
static WORKER_LOCAL uint32_t default_link;

enum connection_status pgsql_status_from(zend_long transaction_status)
{
    switch (transaction_status) {
    case TRANSACTION_IDLE:
        return CONNECTION_IDLE;
    case TRANSACTION_ACTIVE:
        return CONNECTION_ENGAGED;
    case TRANSACTION_OPEN:
    case TRANSACTION_FAILED:
        return CONNECTION_IN_TRANSACTION;
    default:
        return CONNECTION_CLOSED;
    }
}

static enum connection_status status(struct connection *connection)
{
    zval result;
    if (handles_root(connection) == NULL)
        return CONNECTION_CLOSED;
    connection_ask(NULL, handles_root(connection), "pg_transaction_status", NULL, &result);
    return Z_TYPE(result) == IS_LONG ? pgsql_status_from(Z_LVAL(result)) : CONNECTION_CLOSED;
}

static void tell(const struct connection *connection, const char *function, const char *text)
{
    zval result;
    connection_ask(NULL, handles_root(connection), function, text, &result);
    zval_ptr_dtor(&result);
}

static void roll_back(struct connection *connection)
{
    tell(connection, "pg_query", "ROLLBACK");
}

static void unlock(struct connection *connection)
{
    tell(connection, "pg_query", SQL_LOCKS_UNLOCK_POSTGRES);
}

static void tidy(struct connection *connection)
{
    for (int i = 0; status(connection) == CONNECTION_ENGAGED; i++) {
        tell(connection, "pg_get_result", NULL);
        connection->is_spoiled |= i == MAX_UNREAD_RESULTS;
    }
    /* Being the default does not make a request's link a lasting one. */
    const zend_object *link = handles_root(connection);
    if (link != NULL && connection->origin != NULL && link->handle == default_link && GC_REFCOUNT(link) == 1 &&
        connection_status(connection) >= CONNECTION_IN_TRANSACTION)
        tell(connection, "pg_close", NULL);
}

static zend_string *persistent_name(zend_execute_data *call)
{
    return zend_string_equals_literal(call->func->common.function_name, "pg_pconnect")
               ? clients_join_arguments(call, (const uint32_t[]){1, 0})
               : NULL;
}

static struct connection *implied(zend_execute_data *call)
{
    const zend_object *link = default_link != 0 ? EG(objects_store).object_buckets[default_link] : NULL;
    struct connection *connection = link != NULL && IS_OBJ_VALID(link) ? handles_connection_of(link) : NULL;
    bool takes_no_link = zend_string_equals_literal(call->func->common.function_name, "pg_unescape_bytea");
    return connection != NULL && connection->client == &client_pgsql && !takes_no_link ? connection : NULL;
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    sql_locks_observe(connection, call, result);
    if (call_wrapped(call)->role != ROLE_CONNECT || Z_TYPE_P(result) != IS_OBJECT)
        return;
    default_link = Z_OBJ_HANDLE_P(result);
    /* Its transaction outlives the object, and only the object can end it. */
    if (connection->name != NULL)
        handles_keep(Z_OBJ_P(result));
}

static zend_object *find_own_link(const zend_string *origin)
{
    LOCK_EACH_GRANT_OF(current_request, grant)
    {
        struct connection *connection = connection_of_grant(grant);
        /* Pools come first. One without a loan is calling its factory. */
        if (connection == NULL && grant->loan == NULL)
            return NULL;
        if (connection != NULL && !connection->is_pooled && connection->origin != NULL &&
            zend_string_equals(connection->origin, origin) && handles_root(connection) != NULL &&
            handles_is_own(handles_root(connection)) && status(connection) != CONNECTION_CLOSED)
            return handles_root(connection);
    }
    return NULL;
}

/* As under FPM, pg_connect() reuses a link of the same request, and never one of another's. */
static ZEND_NAMED_FUNCTION(connect_for_request)
{
    const zval *flags = clients_argument(execute_data, 2);
    zend_long kind = Z_TYPE_P(flags) == IS_LONG ? Z_LVAL_P(flags) : 0;
    zval arguments[2] = {*clients_argument(execute_data, 1)};
    if (current_request == NULL || Z_TYPE(arguments[0]) != IS_STRING || ZEND_NUM_ARGS() > 2 || (kind & FORCE_NEW)) {
        handles_call(INTERNAL_FUNCTION_PARAM_PASSTHRU);
        if (current_request != NULL && Z_TYPE_P(return_value) == IS_OBJECT && Z_TYPE(arguments[0]) == IS_STRING)
            handles_connection_of(Z_OBJ_P(return_value))->origin =
                zend_string_init(Z_STRVAL(arguments[0]), Z_STRLEN(arguments[0]), true);
        return;
    }
    zend_object *own = find_own_link(Z_STR(arguments[0]));
    if (own != NULL)
        RETURN_OBJ_COPY(own);
    ZVAL_LONG(&arguments[1], kind | FORCE_NEW);
    zend_call_known_function(zend_hash_str_find_ptr(CG(function_table), ZEND_STRL("pg_connect")), NULL, NULL,
                             return_value, 2, arguments, NULL);
    if (Z_ISUNDEF_P(return_value))
        RETURN_NULL();
}

/* Closing a persistent link leaves its transaction open, with no object through which to end it. */
static ZEND_NAMED_FUNCTION(close_link)
{
    const zval *link = clients_argument(execute_data, 1);
    struct connection *connection =
        Z_TYPE_P(link) == IS_OBJECT ? handles_connection_of(Z_OBJ_P(link)) : implied(execute_data);
    if (connection != NULL && connection->name != NULL && connection->client == &client_pgsql &&
        connection_is_ours(connection) && status(connection) == CONNECTION_IN_TRANSACTION)
        roll_back(connection);
    handles_call(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void startup(void)
{
    function_hook("pg_connect", connect_for_request);
    function_hook("pg_close", close_link);
}

const struct client client_pgsql = {
    .name = "pgsql",
    .module = "pgsql",
    .roots = {"pgsql\\connection"},
    .parts = {"pgsql\\result", "pgsql\\lob"},
    .rules = (const struct role_rule[]){{"pg_connect", ROLE_CONNECT},
                                        {"pg_pconnect", ROLE_CONNECT},
                                        {"pg_connection_reset", ROLE_CONNECT},
                                        {"pg_close", ROLE_CLOSE},
                                        {"pg_*query*", ROLE_SQL},
                                        {"pg_*prepare", ROLE_SQL},
                                        {"pg_exec", ROLE_SQL},
                                        {0}},
    .startup = startup,
    .status = status,
    .tidy = tidy,
    .roll_back = roll_back,
    .unlock = unlock,
    .observe = observe,
    .persistent_name = persistent_name,
    .implied = implied,
};
