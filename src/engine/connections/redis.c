/* phpredis. Asking it anything makes it reconnect, so it is asked only after a call that could have begun something. */
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"

enum {
    MAY_BE_QUEUING = 1,
    IS_WATCHING = 2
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
    if ((connection->marks & MAY_BE_QUEUING) && ask(connection, "getmode") != 0)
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
    /* Discarding a pipeline sends nothing, so what was watched before it still is. */
    ask(connection, "unwatch");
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
