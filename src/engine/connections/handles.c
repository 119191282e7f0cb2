#include "engine/connections/handles.h"

#include "engine/compat/libphp.h"
#include "engine/connections/clients.h"
#include "engine/deadline.h"

#include <zend_exceptions.h>
#include <zend_smart_str.h>

/* A client, with those of its classes that this PHP has. */
struct loaded_client {
    const struct client *client;
    zend_class_entry *roots[ARRAY_LENGTH(client_pdo.roots)];
    zend_class_entry *parts[ARRAY_LENGTH(client_pdo.parts)];
};

/* The object's handlers point here, which is how it is found again. */
struct handle {
    zend_object_handlers handlers;
    const zend_object_handlers *original;
    zend_object *object;
    const struct loaded_client *loaded;
    struct connection *connection;
    struct list in_connection;
    struct list in_orphans;
    bool is_root;
    bool is_deferred; /* PHP believes that its destructor has run */
    bool is_destructed;
    /* Requests, by serial number. */
    uint64_t maker;
    uint64_t last_sender;
    uint64_t reader; /* one that did not make it, and has not read all that it asked for */
};

static struct loaded_client clients[] = {
    {.client = &client_pdo},   {.client = &client_mysqli}, {.client = &client_pgsql},
    {.client = &client_redis}, {.client = &client_curl},
};

static void free_object(zend_object *object);

static uint64_t request_serial(void)
{
    static WORKER_LOCAL uint64_t last;
    if (current_request != NULL && current_request->serial == 0)
        current_request->serial = ++last;
    return current_request != NULL ? current_request->serial : 0;
}

static struct handle *handle_of(const zend_object *object)
{
    return object != NULL && object->handlers->free_obj == free_object ? (struct handle *)object->handlers : NULL;
}

struct connection *handles_connection_of(const zend_object *object)
{
    return handle_of(object) != NULL ? handle_of(object)->connection : NULL;
}

zend_object *handles_root(const struct connection *connection)
{
    if (list_is_empty(&connection->handles))
        return NULL;
    const struct handle *first = CONTAINER_OF(connection->handles.next, struct handle, in_connection);
    return first->is_root ? first->object : NULL;
}

bool handles_need_destructor(const zend_object *object)
{
    const zend_function *destructor = object->ce->destructor;
    return handle_of(object) != NULL && (destructor == NULL || destructor->type == ZEND_INTERNAL_FUNCTION);
}

bool handles_is_own(const zend_object *object)
{
    return handle_of(object)->maker == request_serial();
}

void handles_keep(zend_object *object)
{
    struct handle *handle = handle_of(object);
    if (!list_is_empty(&handle->in_orphans) || connection_grant(handle->connection) == NULL)
        return;
    GC_ADDREF(object);
    list_append(&handle->connection->orphans, &handle->in_orphans);
}

void handles_free_orphans(struct connection *connection)
{
    while (!list_is_empty(&connection->orphans) && !deadline_is_unwinding()) {
        struct handle *handle = CONTAINER_OF(connection->orphans.next, struct handle, in_orphans);
        list_remove(&handle->in_orphans);
        if (handle->is_deferred)
            GC_DEL_FLAGS(handle->object, IS_OBJ_DESTRUCTOR_CALLED);
        OBJ_RELEASE(handle->object);
    }
}

static void destruct_object(zend_object *object)
{
    struct handle *handle = handle_of(object);
    /* While a request unwinds its waits all fail, and one that fails would cost the connection. */
    bool is_bad_time = !connection_is_ours(handle->connection) || deadline_is_unwinding();
    if (is_bad_time && connection_grant(handle->connection) != NULL && !worker.is_forked_child) {
        handle->is_deferred = true;
        handles_keep(object);
    } else if (!handle->is_destructed) {
        handle->is_destructed = true;
        handle->original->dtor_obj(object);
    }
}

static void mark_as_read(struct handle *handle)
{
    if (handle->reader != 0 && handle->reader == request_serial() && handle->connection->unread_statements > 0)
        handle->connection->unread_statements--;
    handle->reader = 0;
}

static void free_as_php_does(void *object)
{
    ((zend_object *)object)->handlers->free_obj(object);
}

static void free_object(zend_object *object)
{
    struct handle *handle = handle_of(object);
    struct connection *connection = handle->connection;
    mark_as_read(handle);
    list_remove(&handle->in_connection);
    list_remove(&handle->in_orphans);
    object->handlers = handle->original;
    free(handle);
    /* A connection that nobody has needs no claim, as long as nobody else runs meanwhile. */
    enum call_ending ending = connection_is_ours(connection) ? connection_run(connection, free_as_php_does, object)
                                                             : call_run(CALL_UNKNOWN, free_as_php_does, object);
    connection_unref(connection);
    if (ending == CALL_DIED)
        zend_bailout();
}

static ZEND_NAMED_FUNCTION(call_driver_method);

/* PDO makes its drivers' own methods anew for each connection. Their few handlers are remembered here. */
static zend_function *get_method(zend_object **object, zend_string *name, const zval *key)
{
    static WORKER_LOCAL struct wrapped driver_methods[64];
    const struct handle *handle = handle_of(*object);
    zend_function *method = handle->original->get_method(object, name, key);
    if (method == NULL || method->type != ZEND_INTERNAL_FUNCTION || !(method->common.fn_flags & ZEND_ACC_NEVER_CACHE) ||
        method->internal_function.handler == call_driver_method)
        return method;
    for (struct wrapped *known = driver_methods; known < driver_methods + ARRAY_LENGTH(driver_methods); known++) {
        if (known->original == NULL || known->original == method->internal_function.handler) {
            *known = (struct wrapped){.kind = CALL_EXCHANGE, .context = handle->loaded};
            call_wrap(method, call_driver_method, known);
            break;
        }
    }
    return method;
}

static ZEND_NAMED_FUNCTION(call_driver_method)
{
    handles_call(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static bool is_one_of(const zend_object *object, zend_class_entry *const *classes)
{
    for (; object != NULL && *classes != NULL; classes++) {
        if (instanceof_function(object->ce, *classes))
            return true;
    }
    return false;
}

static void attach(zend_object *object, const struct loaded_client *loaded, struct connection *connection, bool is_root)
{
    struct handle *handle = handle_of(object);
    struct connection *previous = handles_connection_of(object);
    if (handle == NULL) {
        handle = pemalloc(sizeof(*handle), true);
        *handle = (struct handle){*object->handlers, object->handlers, object, loaded, .maker = request_serial()};
        handle->handlers.dtor_obj = destruct_object;
        handle->handlers.free_obj = free_object;
        if (loaded->client == &client_pdo)
            handle->handlers.get_method = get_method;
        object->handlers = &handle->handlers;
        list_init(&handle->in_connection);
        list_init(&handle->in_orphans);
    }
    handle->is_root = is_root;
    handle->connection = connection;
    connection->references++;
    list_remove(&handle->in_connection);
    list_append(is_root ? connection->handles.next : &connection->handles, &handle->in_connection);
    if (previous != NULL)
        connection_unref(previous);
}

/* Returns a reference, or NULL if the object is not the client's. */
static struct connection *find_connection(zend_object *object, const struct loaded_client *loaded)
{
    struct connection *connection = handles_connection_of(object);
    if (connection != NULL && connection->client == loaded->client) {
        connection->references++;
        return connection;
    }
    if (!is_one_of(object, loaded->roots))
        return NULL;
    connection = connection_create(loaded->client);
    attach(object, loaded, connection, true);
    return connection;
}

static zend_object *object_in(const zval *value)
{
    return Z_TYPE_P(value) == IS_OBJECT ? Z_OBJ_P(value) : NULL;
}

static struct connection *find_subject(zend_execute_data *call, const struct loaded_client *loaded)
{
    const struct client *client = loaded->client;
    zend_object *self = object_in(&call->This);
    bool is_connect = call_wrapped(call)->role == ROLE_CONNECT;
    zend_string *name = is_connect && client->persistent_name != NULL ? client->persistent_name(call) : NULL;
    struct connection *connection = name != NULL ? connection_named(client, name) : find_connection(self, loaded);
    if (name != NULL)
        zend_string_release(name);
    if (connection == NULL)
        connection = find_connection(object_in(clients_argument(call, 1)), loaded);
    if (connection == NULL && !is_connect && client->implied != NULL && (connection = client->implied(call)) != NULL)
        connection->references++;
    return connection;
}

/*
 * A statement that requests share holds one answer at a time, so whoever runs it keeps the connection until it has
 * read that answer. Its maker cannot know that it is shared, and is told if its answer was replaced while it slept.
 */
static bool prepare_statement(struct handle *handle, enum role role)
{
    uint64_t serial = request_serial();
    if (role == ROLE_SEND) {
        handle->last_sender = serial;
        if (handle->maker != serial && handle->reader != serial) {
            handle->reader = serial;
            handle->connection->unread_statements++;
        }
    } else if ((role == ROLE_READ || role == ROLE_READ_ALL) && serial != 0 && handle->maker == serial &&
               handle->last_sender != serial && handle->last_sender != 0) {
        zend_throw_exception(lock_exception_class, "Another request ran this statement while this one slept", 0);
        return false;
    }
    return true;
}

static void adopt_made_objects(struct connection *connection, zend_execute_data *call, zval *result)
{
    const struct loaded_client *loaded = call_wrapped(call)->context;
    bool is_connect = call_wrapped(call)->role == ROLE_CONNECT;
    zend_object *made[] = {object_in(&call->This), object_in(result)};
    for (size_t i = 0; i < ARRAY_LENGTH(made); i++) {
        if (made[i] == NULL || handles_connection_of(made[i]) == connection)
            continue;
        if (is_connect && is_one_of(made[i], loaded->roots))
            attach(made[i], loaded, connection, true);
        else if (handle_of(made[i]) == NULL && is_one_of(made[i], loaded->parts))
            attach(made[i], loaded, connection, false);
    }
}

static enum call_ending call_in_turn(struct connection *first, struct connection *second, zend_execute_data *call,
                                     zval *result)
{
    enum role role = call_wrapped(call)->role;
    if (!connection_claim(first, role) || (second != NULL && !connection_claim(second, role)))
        return CALL_RETURNED;
    struct handle *statement = handle_of(object_in(&call->This) ?: object_in(clients_argument(call, 1)));
    if (statement != NULL && (statement->is_root || statement->connection != first))
        statement = NULL;
    if (statement != NULL && !prepare_statement(statement, role))
        return CALL_RETURNED;

    if (connection_call(first, second, call, result) == CALL_DIED)
        return CALL_DIED;

    bool is_read = role == ROLE_READ_ALL || role == ROLE_END || (role == ROLE_READ && Z_TYPE_P(result) <= IS_FALSE);
    if (statement != NULL && is_read)
        mark_as_read(statement);
    adopt_made_objects(first, call, result);
    if (first->client->observe != NULL) {
        first->client->observe(first, call, result);
        if (second != NULL)
            first->client->observe(second, call, result);
    }
    return CALL_RETURNED;
}

ZEND_NAMED_FUNCTION(handles_call)
{
    const struct wrapped *wrapped = call_wrapped(execute_data);
    const struct loaded_client *loaded = wrapped->context;
    struct connection *first = worker.stage != WORKER_ABSENT ? find_subject(execute_data, loaded) : NULL;
    if (first == NULL && worker.stage != WORKER_ABSENT && wrapped->role == ROLE_CONNECT)
        first = connection_create(loaded->client);
    enum call_ending ending;
    if (first == NULL) {
        ending = call_run_original(execute_data, return_value);
    } else {
        struct connection *second =
            loaded->client->is_curl ? find_connection(object_in(clients_argument(execute_data, 2)), loaded) : NULL;
        ending = call_in_turn(first, second, execute_data, return_value);
        if (second != NULL)
            connection_unref(second);
        connection_unref(first);
    }
    if (ending == CALL_DIED)
        zend_bailout();
}

zend_string *clients_join_arguments(zend_execute_data *call, const uint32_t *positions)
{
    smart_str name = {0};
    for (; *positions != 0; positions++) {
        zval *argument = clients_argument(call, *positions);
        /* PHP would convert an object itself, and its __toString() must run only once. */
        if (Z_TYPE_P(argument) == IS_OBJECT && Z_OBJCE_P(argument)->__tostring != NULL && !ZEND_ARG_USES_STRICT_TYPES())
            try_convert_to_string(argument);
        if (Z_TYPE_P(argument) == IS_STRING)
            smart_str_append(&name, Z_STR_P(argument));
        else if (Z_TYPE_P(argument) == IS_LONG)
            smart_str_append_long(&name, Z_LVAL_P(argument));
        if (positions[1] != 0)
            smart_str_appendc(&name, ':');
    }
    return smart_str_extract(&name);
}

static void guard_function(zend_function *function, const struct loaded_client *loaded)
{
    enum role role = connection_role(loaded->client, function);
    enum call_kind kind = role == ROLE_CONNECT ? CALL_CONNECT : role == ROLE_READ ? CALL_EXCHANGE : CALL_QUERY;
    if (loaded->client->is_curl)
        kind = CALL_CURL;
    call_wrap_builtin(function, handles_call, (struct wrapped){.kind = kind, .context = loaded, .role = (int)role});
}

/* A built-in subclass has copies of the methods that it inherits. */
static void guard_class(const zend_class_entry *base, const struct loaded_client *loaded)
{
    zend_class_entry *class;
    zend_function *method;
    ZEND_HASH_FOREACH_PTR(CG(class_table), class)
    {
        if (class->type != ZEND_INTERNAL_CLASS || !instanceof_function(class, base))
            continue;
        ZEND_HASH_FOREACH_PTR(&class->function_table, method)
        {
            guard_function(method, loaded);
        }
        ZEND_HASH_FOREACH_END();
    }
    ZEND_HASH_FOREACH_END();
}

static void load_classes(const char *const *names, zend_class_entry **classes, const struct loaded_client *loaded)
{
    for (; *names != NULL; names++) {
        *classes = zend_hash_str_find_ptr(CG(class_table), *names, strlen(*names));
        if (*classes != NULL)
            guard_class(*classes++, loaded);
    }
}

void handles_startup(void)
{
    for (struct loaded_client *loaded = clients; loaded < clients + ARRAY_LENGTH(clients); loaded++) {
        const zend_module_entry *module = libphp_module(loaded->client->module);
        zend_function *function;
        if (module == NULL)
            continue;
        load_classes(loaded->client->roots, loaded->roots, loaded);
        load_classes(loaded->client->parts, loaded->parts, loaded);
        ZEND_HASH_FOREACH_PTR(CG(function_table), function)
        {
            if (function->type == ZEND_INTERNAL_FUNCTION && function->internal_function.module == module)
                guard_function(function, loaded);
        }
        ZEND_HASH_FOREACH_END();
        if (loaded->client->startup != NULL)
            loaded->client->startup();
    }
}
