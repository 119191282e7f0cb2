/* phpredis. Asking it anything makes it reconnect, so it is asked only after a call that could have begun something. */
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"

enum {
    MAY_BE_QUEUING = 1,
    IS_WATCHING = 2,
    IN_RAW_MULTI = 4, /* begun by rawCommand(), so phpredis does not know of it */
};

static zend_long ask(const struct connection *connection, const char *method)
{
    zend_object *root = handles_root(connection);
    const zend_class_entry *class = root->ce;
    while (class->parent != NULL)
        class = class->parent;
    zval result;
    connection_ask(zend_string_equals_literal(class->name, "Redis") ? "redis" : "rediscluster", root, method, NULL,
                   &result);
    zend_long number = Z_TYPE(result) == IS_LONG ? Z_LVAL(result) : 0;
    zval_ptr_dtor(&result);
    return number;
}

static enum connection_status status(struct connection *connection)
{
    if (handles_root(connection) == NULL)
        return CONNECTION_CLOSED;
    if ((connection->marks & IN_RAW_MULTI) || ((connection->marks & MAY_BE_QUEUING) && ask(connection, "getmode") != 0))
        return CONNECTION_IN_TRANSACTION;
    connection->marks &= ~(uint32_t)MAY_BE_QUEUING;
    return connection->marks & IS_WATCHING ? CONNECTION_ENGAGED : CONNECTION_IDLE;
}

static void tidy(struct connection *connection)
{
    if (status(connection) == CONNECTION_ENGAGED)
        ask(connection, "unwatch");
}

static void roll_back(struct connection *connection)
{
    ask(connection, "discard");
    if (connection->marks & IN_RAW_MULTI) {
        zval result;
        connection_ask("redis", handles_root(connection), "rawcommand", "DISCARD", &result);
        if (Z_TYPE(result) > IS_FALSE)
            connection->marks &= ~(uint32_t)IN_RAW_MULTI;
        zval_ptr_dtor(&result);
    }
    /* Discarding a pipeline sends nothing, so what was watched before it still is. */
    ask(connection, "unwatch");
}

static void note_raw_command(struct connection *connection, const zend_string *name)
{
    if (zend_string_equals_literal_ci(name, "multi"))
        connection->marks |= IN_RAW_MULTI;
    else if (zend_string_equals_literal_ci(name, "watch"))
        connection->marks |= IS_WATCHING;
    else if (zend_string_equals_literal_ci(name, "unwatch"))
        connection->marks &= ~(uint32_t)IS_WATCHING;
    else if (zend_string_equals_literal_ci(name, "exec") || zend_string_equals_literal_ci(name, "discard"))
        connection->marks &= ~(uint32_t)(IN_RAW_MULTI | IS_WATCHING);
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    enum role role = call_wrapped(call)->role;
    if (role == ROLE_BEGIN)
        connection->marks |= MAY_BE_QUEUING;
    else if (role == ROLE_WATCH)
        connection->marks |= IS_WATCHING;
    else if (role == ROLE_END)
        connection->marks &= ~(uint32_t)IS_WATCHING;
    else if (role == ROLE_CLOSE)
        connection->marks &= ~(uint32_t)IN_RAW_MULTI;
    else if (role == ROLE_SEND && Z_TYPE_P(clients_argument(call, 1)) == IS_STRING)
        note_raw_command(connection, Z_STR_P(clients_argument(call, 1)));
}

/* With its own pool, which is the default, phpredis lends a persistent socket to one object at a time. */
static zend_string *persistent_name(zend_execute_data *call)
{
    bool is_persistent = zend_tolower_ascii(ZSTR_VAL(call->func->common.function_name)[0]) == 'p';
    if (!is_persistent || zend_ini_long(ZEND_STRL("redis.pconnect.pooling_enabled"), false) != 0)
        return NULL;
    return clients_join_arguments(call, (const uint32_t[]){1, 0});
}

const struct client client_redis = {
    .name = "Redis",
    .module = "redis",
    .roots = {"redis", "rediscluster", "redissentinel"},
    .rules =
        (const struct role_rule[]){
            {"*::__construct", ROLE_CONNECT},
            {"redis::*connect", ROLE_CONNECT},
            {"redis::*open", ROLE_CONNECT},
            {"*::close", ROLE_CLOSE},
            {"*::__destruct", ROLE_DESTRUCT},
            {"redis::rawcommand", ROLE_SEND},
            {"*::multi", ROLE_BEGIN},
            {"*::pipeline", ROLE_BEGIN},
            {"*::watch", ROLE_WATCH},
            {"*::unwatch", ROLE_END},
            {"*::exec", ROLE_END},
            {"*::discard", ROLE_END},
            {0},
        },
    .loses_its_place = true,
    .status = status,
    .tidy = tidy,
    .roll_back = roll_back,
    .observe = observe,
    .persistent_name = persistent_name,
};
