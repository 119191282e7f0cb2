/*
 * Sockets that PHP code reads and writes itself. Their protocol is unknown, so what is under way is inferred: a write
 * expects a reply until something is read. Only Redis's transactions are recognised, for clients such as Predis.
 */
#include "engine/connections/clients.h"

#include <ext/standard/file.h>
#include <ext/standard/streamsfuncs.h>
#include <php_network.h>

enum {
    AWAITS_REPLY = 1,
    GAVE_UP_READING = 2,
    IN_MULTI = 4,
    IS_WATCHING = 8,
    HAS_WRITTEN = 16,
    SPOKE_TO_REDIS = 32,
};

static const struct client client_stream;

/*
 * By the number of the resource, which PHP never reuses. Nothing tells us when a stream is freed, so a connection is
 * here only while it is in use, and finds its stream anew each time.
 */
static WORKER_LOCAL HashTable *by_resource;
static WORKER_LOCAL uint32_t count_after_sweep;

static php_stream *stream_in(const zend_resource *resource)
{
    return resource->type == php_file_le_stream() || resource->type == php_file_le_pstream() ? resource->ptr : NULL;
}

static php_stream *stream_of(const struct connection *connection)
{
    const zend_resource *resource = connection->name != NULL
                                        ? zend_hash_find_ptr(&EG(persistent_list), connection->name)
                                        : zend_hash_index_find_ptr(&EG(regular_list), (zend_ulong)connection->resource);
    return resource != NULL ? stream_in(resource) : NULL;
}

static int socket_of(const php_stream *stream)
{
    return ((const php_netstream_data_t *)stream->abstract)->socket;
}

static void forget(struct connection *connection)
{
    if (connection->name != NULL)
        return;
    zend_hash_index_del(by_resource, (zend_ulong)connection->resource);
    if (zend_hash_num_elements(by_resource) == 0) {
        zend_hash_destroy(by_resource);
        free(by_resource);
        by_resource = NULL;
        count_after_sweep = 0;
    }
}

/* Keeps a request that opens sockets without end from holding on to all of them. The table must not run empty. */
static void sweep(void)
{
    struct connection *connection;
    if (zend_hash_num_elements(by_resource) < count_after_sweep * 2 + 64)
        return;
    ZEND_HASH_FOREACH_PTR(by_resource, connection)
    {
        if (connection->references == 0 && stream_of(connection) == NULL)
            connection_release(connection);
    }
    ZEND_HASH_FOREACH_END();
    count_after_sweep = zend_hash_num_elements(by_resource);
}

static struct connection *find_named(const zend_string *name)
{
    struct connection *connection = connection_named(&client_stream, name);
    connection->forget = forget;
    return connection;
}

static struct connection *find_persistent(const php_stream *stream)
{
    zend_string *name;
    const zend_resource *entry;
    ZEND_HASH_FOREACH_STR_KEY_PTR(&EG(persistent_list), name, entry)
    {
        if (entry->ptr == stream && name != NULL)
            return find_named(name);
    }
    ZEND_HASH_FOREACH_END();
    return NULL;
}

static struct connection *find_plain(zend_long resource)
{
    if (by_resource == NULL) {
        by_resource = pemalloc(sizeof(*by_resource), true);
        zend_hash_init(by_resource, 0, NULL, NULL, true);
        zend_hash_real_init_mixed(by_resource);
    }
    struct connection *connection = zend_hash_index_find_ptr(by_resource, (zend_ulong)resource);
    if (connection != NULL) {
        connection->references++;
        return connection;
    }
    connection = connection_create(&client_stream);
    connection->resource = resource;
    connection->forget = forget;
    zend_hash_index_add_new_ptr(by_resource, (zend_ulong)resource, connection);
    sweep();
    return connection;
}

/* php://stderr can be a socket too, and is everybody's. */
static bool is_socket(const php_stream *stream)
{
    return stream->ops != &php_stream_stdio_ops && strstr(stream->ops->label, "_socket") != NULL &&
           (stream->wrapper == NULL || strcmp(stream->wrapper->wops->label, "PHP") != 0);
}

struct connection *streams_connection_of(const zval *value)
{
    const php_stream *stream = Z_TYPE_P(value) == IS_RESOURCE ? stream_in(Z_RES_P(value)) : NULL;
    if (stream == NULL || !is_socket(stream))
        return NULL;
    struct connection *connection = stream->is_persistent ? find_persistent(stream) : NULL;
    if (connection == NULL)
        connection = find_plain(Z_RES_HANDLE_P(value));
    connection->socket = socket_of(stream);
    return connection;
}

static bool has_unread_bytes(const php_stream *stream)
{
    return stream->writepos > stream->readpos;
}

static enum connection_status status(struct connection *connection)
{
    const php_stream *stream = stream_of(connection);
    if (stream == NULL || (stream->eof && !has_unread_bytes(stream)))
        return CONNECTION_CLOSED;
    if (connection->marks & (IN_MULTI | IS_WATCHING))
        return CONNECTION_IN_TRANSACTION;
    return (connection->marks & AWAITS_REPLY) || has_unread_bytes(stream) ? CONNECTION_ENGAGED : CONNECTION_IDLE;
}

/*
 * A request that ran to its end may have written what needs no reply, though not to Redis, which answers everything.
 * One that did not may have left a reply on its way, unless the socket is one that nobody reads, such as a log's. One
 * that was stopped from outside may even have been between two replies.
 */
static void tidy(struct connection *connection)
{
    const struct outcome *outcome = &current_request->outcome;
    bool was_interrupted =
        outcome->failure != NULL || outcome->is_neutral || (connection->marks & (GAVE_UP_READING | SPOKE_TO_REDIS));
    bool was_stopped =
        outcome->expiries > 0 || outcome->was_cancelled || outcome->lost_its_caller || outcome->ran_out_of_memory;
    enum connection_status found = status(connection);
    if (!(was_interrupted && found == CONNECTION_ENGAGED) &&
        !(was_stopped && found == CONNECTION_IDLE && (connection->marks & HAS_WRITTEN)))
        return;
    if (stream_of(connection)->readbuf != NULL || (connection->marks & GAVE_UP_READING)) {
        connection->is_spoiled = true;
    } else if (!connection->may_have_stray_reply) {
        connection->may_have_stray_reply = true;
        connection->references++;
    }
}

/* The server ends a transaction whose client has gone. */
static void roll_back(struct connection *connection)
{
    php_stream *stream = stream_of(connection);
    if (stream == NULL)
        return;
    shutdown(socket_of(stream), SHUT_RDWR);
    stream->readpos = stream->writepos;
    stream->eof = true;
    /* Bytes that have arrived can still be read, and would make the socket look alive. */
    char discarded[4096];
    while (recv(socket_of(stream), discarded, sizeof(discarded), MSG_DONTWAIT) > 0)
        continue;
}

/* Reads "<prefix><number>\r\n". Returns -1 if that is not what follows. */
static long take_resp_number(const char **next, const char *end, char prefix)
{
    char *after;
    if (*next >= end || **next != prefix)
        return -1;
    long number = strtol(*next + 1, &after, 10);
    if (end - after < 2 || *after != '\r')
        return -1;
    *next = after + 2;
    return number;
}

static void note_redis_command(struct connection *connection, struct span name)
{
    connection->marks |= SPOKE_TO_REDIS;
    if (span_equals_folded(name, SPAN("multi")))
        connection->marks |= IN_MULTI;
    else if (span_equals_folded(name, SPAN("watch")))
        connection->marks |= IS_WATCHING;
    else if (span_equals_folded(name, SPAN("unwatch")))
        connection->marks &= ~(uint32_t)IS_WATCHING;
    else if (span_equals_folded(name, SPAN("exec")) || span_equals_folded(name, SPAN("discard")))
        connection->marks &= ~(uint32_t)(IN_MULTI | IS_WATCHING);
}

static void note_redis_commands(struct connection *connection, const zend_string *bytes)
{
    const char *next = ZSTR_VAL(bytes);
    const char *end = next + ZSTR_LEN(bytes);
    /* Inline commands count only from MULTI on, since other protocols have a "watch" of their own. */
    struct span line = {next, strcspn(next, "\r\n")};
    if (span_equals_folded(line, SPAN("multi")) || (connection->marks & IN_MULTI))
        note_redis_command(connection, line);
    for (long words; (words = take_resp_number(&next, end, '*')) > 0;) {
        for (long i = 0; i < words; i++) {
            long length = take_resp_number(&next, end, '$');
            if (length < 0 || length > end - next - 2)
                return;
            if (i == 0)
                note_redis_command(connection, (struct span){next, (size_t)length});
            next += length + 2;
        }
    }
}

/* Metrics go out as datagrams from every request, and none of them need wait for another's end. */
static bool is_for_sending_only(const php_stream *stream)
{
    return stream->readbuf == NULL && strncmp(stream->ops->label, "ud", 2) == 0;
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    enum role role = call_wrapped(call)->role;
    const php_stream *stream = stream_of(connection);
    if (stream == NULL || (role != ROLE_READ && is_for_sending_only(stream))) {
        if (connection->calls == 0)
            connection_release(connection);
    } else if (role == ROLE_SEND) {
        connection->marks |= AWAITS_REPLY | HAS_WRITTEN;
        if (Z_TYPE_P(clients_argument(call, 2)) == IS_STRING)
            note_redis_commands(connection, Z_STR_P(clients_argument(call, 2)));
    } else if (role == ROLE_READ) {
        if (Z_TYPE_P(result) > IS_FALSE && (Z_TYPE_P(result) != IS_STRING || Z_STRLEN_P(result) > 0))
            connection->marks &= ~(uint32_t)(AWAITS_REPLY | GAVE_UP_READING);
        else if ((connection->marks & AWAITS_REPLY) && ((php_netstream_data_t *)stream->abstract)->timeout_event)
            connection->marks |= GAVE_UP_READING;
    }
}

static bool claim(struct connection *connection, enum role role)
{
    if (connection == NULL)
        return true;
    if (connection->may_have_stray_reply && (role == ROLE_READ || role == ROLE_CLOSE)) {
        connection->may_have_stray_reply = false;
        connection->references--;
        connection->is_spoiled = true;
    }
    return connection_claim(connection, role);
}

/* Takes over both references. */
static void call_in_turn(struct connection *first, struct connection *second, zend_execute_data *call, zval *result)
{
    enum call_ending ending = CALL_RETURNED;
    if (claim(first, call_wrapped(call)->role) && claim(second, ROLE_OTHER)) {
        ending = connection_call(first, second, call, result);
        if (ending != CALL_DIED && first != NULL)
            observe(first, call, result);
    }
    if (first != NULL)
        connection_unref(first);
    if (second != NULL)
        connection_unref(second);
    if (ending == CALL_DIED)
        zend_bailout();
}

static ZEND_NAMED_FUNCTION(use_stream)
{
    bool is_in_request = current_request != NULL;
    struct connection *first = is_in_request ? streams_connection_of(clients_argument(execute_data, 1)) : NULL;
    struct connection *second = is_in_request ? streams_connection_of(clients_argument(execute_data, 2)) : NULL;
    if (first == NULL && second == NULL)
        call_wrapped(execute_data)->original(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    else
        call_in_turn(first, second, execute_data, return_value);
}

/* Opening a persistent socket again tests it, and frees it if it has died. The names are PHP's own. */
static ZEND_NAMED_FUNCTION(open_stream)
{
    struct connection *connection = NULL;
    const zval *flags = clients_argument(execute_data, 5);
    bool has_port = ZSTR_VAL(EX(func)->common.function_name)[0] == 'p';
    if (current_request != NULL &&
        (has_port || (Z_TYPE_P(flags) == IS_LONG && (Z_LVAL_P(flags) & PHP_STREAM_CLIENT_PERSISTENT)))) {
        bool names_port = has_port && ZEND_NUM_ARGS() > 1;
        zend_string *address = clients_join_arguments(execute_data, (const uint32_t[]){1, names_port ? 2 : 0, 0});
        zend_string *name = zend_strpprintf(0, "%s__%s%s", ZSTR_VAL(EX(func)->common.function_name), ZSTR_VAL(address),
                                            has_port && !names_port ? ":-1" : "");
        connection = find_named(name);
        zend_string_release(name);
        zend_string_release(address);
    }
    call_in_turn(connection, NULL, execute_data, return_value);
}

static const struct role_rule functions[] = {
    {"pfsockopen", ROLE_CONNECT},
    {"stream_socket_client", ROLE_CONNECT},
    {"fclose", ROLE_CLOSE},
    {"gzclose", ROLE_CLOSE},
    {"pclose", ROLE_CLOSE},
    {"stream_socket_shutdown", ROLE_CLOSE},
    {"fprintf", ROLE_SEND},
    {"fputcsv", ROLE_SEND},
    {"fputs", ROLE_SEND},
    {"fwrite", ROLE_SEND},
    {"stream_socket_sendto", ROLE_SEND},
    {"vfprintf", ROLE_SEND},
    {"fgetc", ROLE_READ},
    {"fgetcsv", ROLE_READ},
    {"fgets", ROLE_READ},
    {"fpassthru", ROLE_READ},
    {"fread", ROLE_READ},
    {"fscanf", ROLE_READ},
    {"stream_copy_to_stream", ROLE_READ},
    {"stream_get_contents", ROLE_READ},
    {"stream_get_line", ROLE_READ},
    {"stream_socket_recvfrom", ROLE_READ},
    {"feof", ROLE_OTHER},
    {"fflush", ROLE_OTHER},
    {"socket_set_blocking", ROLE_OTHER},
    {"socket_set_timeout", ROLE_OTHER},
    {"stream_filter_append", ROLE_OTHER},
    {"stream_filter_prepend", ROLE_OTHER},
    {"stream_set_blocking", ROLE_OTHER},
    {"stream_set_timeout", ROLE_OTHER},
    {"stream_socket_enable_crypto", ROLE_OTHER},
};

static const struct client client_stream = {
    .name = "stream",
    .loses_its_place = true,
    .status = status,
    .tidy = tidy,
    .roll_back = roll_back,
};

void streams_startup(void)
{
    for (const struct role_rule *rule = functions; rule < functions + ARRAY_LENGTH(functions); rule++) {
        bool opens = rule->role == ROLE_CONNECT;
        call_wrap_builtin(zend_hash_str_find_ptr(CG(function_table), rule->pattern, strlen(rule->pattern)),
                          opens ? open_stream : use_stream,
                          (struct wrapped){.kind = opens ? CALL_CONNECT : CALL_EXCHANGE, .role = (int)rule->role});
    }
}
