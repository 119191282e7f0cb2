/*
 * mysqli, and mysqlnd below it. No function of theirs says whether a transaction is open, so this reads what the server
 * last told the driver. A persistent link needs nothing more: mysqli lends it to one object at a time, and resets it.
 */
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"
#include "engine/connections/sql_locks.h"

#if __has_include(<ext/mysqli/php_mysqli_structs.h>)

#include <ext/mysqli/php_mysqli_structs.h>

bool mysql_can_be_asked(void)
{
    return true;
}

enum connection_status mysql_status(void *link)
{
    const MYSQLND_CONN_DATA *data = ((MYSQLND *)link)->data;
    if (data->state.state == CONN_ALLOCED || data->state.state == CONN_QUIT_SENT)
        return CONNECTION_CLOSED;
    if (data->state.state != CONN_READY)
        return CONNECTION_MID_EXCHANGE;
    if (data->upsert_status->server_status & SERVER_STATUS_IN_TRANS)
        return CONNECTION_IN_TRANSACTION;
    /* An error comes without the server's status, and can wipe out the last one. */
    return data->error_info->error_no != 0 ? CONNECTION_ENGAGED : CONNECTION_IDLE;
}

static void run(void *link, const char *statement)
{
    MYSQLND_CONN_DATA *data = ((MYSQLND *)link)->data;
    data->m->query(data, statement, strlen(statement));
}

static void *link_of(const struct connection *connection)
{
    zend_object *root = handles_root(connection);
    const MYSQLI_RESOURCE *resource = root != NULL ? php_mysqli_fetch_object(root)->ptr : NULL;
    return resource != NULL && resource->ptr != NULL ? ((MY_MYSQL *)resource->ptr)->mysql : NULL;
}

#else

bool mysql_can_be_asked(void)
{
    return false;
}

enum connection_status mysql_status(void *link)
{
    return CONNECTION_CLOSED;
}

static void run(void *link, const char *statement)
{
}

static void *link_of(const struct connection *connection)
{
    return NULL;
}

#endif

void mysql_tidy(void *link)
{
    if (mysql_status(link) == CONNECTION_ENGAGED)
        run(link, "DO 0");
}

void mysql_unlock(void *link)
{
    run(link, "UNLOCK TABLES");
    run(link, "DO RELEASE_ALL_LOCKS()");
    /* A server that lacks that function has answered with an error. */
    mysql_tidy(link);
}

static void startup(void)
{
    if (!mysql_can_be_asked())
        log_warn("The engine was built without mysqli's headers. Until it is rebuilt with them, it cannot see "
                 "transactions on mysqli connections");
}

static enum connection_status status(struct connection *connection)
{
    if (!mysql_can_be_asked())
        return CONNECTION_ENGAGED;
    return link_of(connection) != NULL ? mysql_status(link_of(connection)) : CONNECTION_CLOSED;
}

static void tidy(struct connection *connection)
{
    if (link_of(connection) != NULL && !connection->is_spoiled)
        mysql_tidy(link_of(connection));
}

static void roll_back(struct connection *connection)
{
    run(link_of(connection), "ROLLBACK");
}

static void unlock(struct connection *connection)
{
    mysql_unlock(link_of(connection));
}

const struct client client_mysqli = {
    .name = "mysqli",
    .module = "mysqli",
    .roots = {"mysqli"},
    .parts = {"mysqli_stmt", "mysqli_result"},
    .rules =
        (const struct role_rule[]){
            {"mysqli::__construct", ROLE_CONNECT},
            {"mysqli*[:_]connect", ROLE_CONNECT},
            {"mysqli_stmt[:_]*execute", ROLE_SEND},
            {"mysqli_stmt[:_]*bind_param", ROLE_SEND},
            {"mysqli_execute", ROLE_SEND},
            {"mysqli_stmt[:_]*get_result", ROLE_READ_ALL},
            {"mysqli_stmt[:_]*fetch", ROLE_READ},
            {"mysqli_stmt[:_]*free_result", ROLE_END},
            {"mysqli_stmt[:_]*reset", ROLE_END},
            {"mysqli*[:_]query", ROLE_SQL},
            {"mysqli*[:_]prepare", ROLE_SQL},
            {"mysqli*[:_]close", ROLE_CLOSE},
            {0},
        },
    .startup = startup,
    .status = status,
    .tidy = tidy,
    .roll_back = roll_back,
    .unlock = unlock,
    .observe = sql_locks_observe,
};
