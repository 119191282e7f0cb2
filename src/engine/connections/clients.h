/* The clients, each defined in the file of its name. */
#pragma once

#include "engine/connections/connection.h"

extern const struct client client_curl;
extern const struct client client_mysqli;
extern const struct client client_pdo;
extern const struct client client_pgsql;
extern const struct client client_redis;

/* Socket streams have no objects, so they wrap their functions themselves. Once in the host. */
void streams_startup(void);

/* The connection of a socket stream, as a reference. NULL for any other value. */
struct connection *streams_connection_of(const zval *value);

/* For its owner: whether it is a socket stream that would be spoiled if the request ended now. */
bool streams_is_owed_reply(struct connection *connection);

/* What PDO's drivers have in common with the other extensions for their databases. `link` is a MYSQLND. */
bool mysql_can_be_asked(void);
enum connection_status mysql_status(void *link);
void mysql_tidy(void *link);
void mysql_unlock(void *link);
enum connection_status pgsql_status_from(zend_long transaction_status);

/* Joins some of a call's arguments, counted from 1, into a name. The list ends with 0. */
zend_string *clients_join_arguments(zend_execute_data *call, const uint32_t *positions);

static inline zval *clients_argument(zend_execute_data *call, uint32_t position)
{
    zval *argument = position <= ZEND_CALL_NUM_ARGS(call) ? ZEND_CALL_ARG(call, position) : &EG(uninitialized_zval);
    ZVAL_DEREF(argument);
    return argument;
}
