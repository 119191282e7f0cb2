/*
 * Sockets that PHP code reads and writes itself. Their protocol is unknown, so what is under way is inferred: a write
 * expects a reply until something is read. Only Redis's protocol is followed, for clients such as Predis.
 */
#include "engine/connections/clients.h"
#include "engine/recycle.h"

#include <ext/standard/file.h>
#include <ext/standard/streamsfuncs.h>
#include <php_network.h>

enum {
    AWAITS_REPLY = 1,
    GAVE_UP_READING = 2,
    HAS_WRITTEN = 4,
    HAS_READ = 8,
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

/* It frees nothing, even if it drops the last reference. */
static void set_doubt(struct connection *connection, enum doubt doubt)
{
    connection->references += (size_t)(doubt != DOUBT_NONE) - (size_t)(connection->doubt != DOUBT_NONE);
    connection->doubt = doubt;
}

/* Keeps a request that opens sockets without end from holding on to all of them. The table must not run empty. */
static void sweep(void)
{
    struct connection *connection;
    if (zend_hash_num_elements(by_resource) < count_after_sweep * 2 + 64)
        return;
    ZEND_HASH_FOREACH_PTR(by_resource, connection)
    {
        if (connection->references == (connection->doubt != DOUBT_NONE) && stream_of(connection) == NULL) {
            set_doubt(connection, DOUBT_NONE);
            connection_release(connection);
        }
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

/* In PHP's buffer, in OpenSSL's, which the cast empties into PHP's, or in the socket. */
static bool has_bytes_waiting(php_stream *stream)
{
    php_socket_t socket;
    php_stream_cast(stream, PHP_STREAM_AS_FD_FOR_SELECT | PHP_STREAM_CAST_INTERNAL, (void **)&socket, false);
    return has_unread_bytes(stream) || recv(socket_of(stream), &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) > 0;
}

static bool is_ever_read(const struct connection *connection, const php_stream *stream)
{
    return stream->readbuf != NULL || (connection->marks & (HAS_READ | GAVE_UP_READING));
}

static enum connection_status status(struct connection *connection)
{
    php_stream *stream = stream_of(connection);
    if (stream == NULL || (stream->eof && !has_unread_bytes(stream)))
        return CONNECTION_CLOSED;
    if (connection->resp.is_in_multi || connection->resp.is_watching)
        return CONNECTION_IN_TRANSACTION;
    if ((connection->marks & AWAITS_REPLY) || resp_expects_more(&connection->resp) || has_unread_bytes(stream))
        return CONNECTION_ENGAGED;
    return (connection->marks & HAS_WRITTEN) && has_bytes_waiting(stream) ? CONNECTION_ENGAGED : CONNECTION_IDLE;
}

bool streams_is_owed_reply(struct connection *connection)
{
    return connection->client == &client_stream && (connection->marks & HAS_WRITTEN) &&
           status(connection) == CONNECTION_ENGAGED && is_ever_read(connection, stream_of(connection));
}

/*
 * A request that wrote nothing is owed nothing, unless it failed half way through what it read. One that was stopped
 * from outside may have been between two replies, and so may one that failed with more writes than reads. A socket
 * that nobody has read yet may be a log's.
 */
static void tidy(struct connection *connection)
{
    const struct outcome *outcome = &current_request->outcome;
    bool has_written = connection->marks & HAS_WRITTEN;
    bool was_stopped =
        outcome->expiries > 0 || outcome->was_cancelled || outcome->lost_its_caller || outcome->ran_out_of_memory;
    bool came_apart = request_came_apart(current_request);
    bool was_between_replies = (has_written && was_stopped) || (connection->unanswered_writes > 0 && came_apart);
    enum connection_status found = status(connection);
    bool may_be_owed =
        found == CONNECTION_ENGAGED ? has_written || came_apart : found == CONNECTION_IDLE && was_between_replies;
    if (may_be_owed && is_ever_read(connection, stream_of(connection)))
        connection->is_spoiled = true;
    else if (may_be_owed)
        set_doubt(connection, DOUBT_ANY_REPLY);
    else if (found == CONNECTION_IDLE && connection->unanswered_writes > 0)
        set_doubt(connection, DOUBT_MORE_REPLIES);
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

/* Metrics go out as datagrams from every request, and none of them need wait for another's end. */
static bool is_for_sending_only(const php_stream *stream)
{
    return stream->readbuf == NULL && strncmp(stream->ops->label, "ud", 2) == 0;
}

static void note_write(struct connection *connection, const zval *bytes, const zval *result)
{
    connection->marks |= AWAITS_REPLY | HAS_WRITTEN;
    if (Z_TYPE_P(bytes) == IS_STRING && Z_TYPE_P(result) == IS_LONG && Z_LVAL_P(result) > 0)
        resp_note_sent(&connection->resp,
                       (struct span){Z_STRVAL_P(bytes), MIN(Z_STRLEN_P(bytes), (size_t)Z_LVAL_P(result))});
    connection->unanswered_writes++;
}

static void note_read(struct connection *connection, const zend_execute_data *call, const zval *result)
{
    connection->marks = (connection->marks & ~(uint32_t)(AWAITS_REPLY | GAVE_UP_READING)) | HAS_READ;
    connection->unanswered_writes -= connection->unanswered_writes > 0;
    if (Z_TYPE_P(result) == IS_STRING &&
        !zend_string_equals_literal(call->func->common.function_name, "stream_get_line"))
        resp_note_received(&connection->resp, (struct span){Z_STRVAL_P(result), Z_STRLEN_P(result)});
    else
        resp_lose_count(&connection->resp);
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    enum role role = call_wrapped(call)->role;
    const php_stream *stream = stream_of(connection);
    if (stream == NULL || (role != ROLE_READ && is_for_sending_only(stream))) {
        if (stream == NULL)
            set_doubt(connection, DOUBT_NONE);
        if (connection->calls == 0)
            connection_release(connection);
    } else if (role == ROLE_SEND) {
        note_write(connection, clients_argument(call, 2), result);
    } else if (role == ROLE_READ) {
        if (Z_TYPE_P(result) > IS_FALSE && (Z_TYPE_P(result) != IS_STRING || Z_STRLEN_P(result) > 0))
            note_read(connection, call, result);
        else if ((connection->marks & AWAITS_REPLY) && ((php_netstream_data_t *)stream->abstract)->timeout_event)
            connection->marks |= GAVE_UP_READING;
    }
}

/* Once it is our turn, since the request that we waited for may be the one that left the doubt. */
static void settle_doubt(struct connection *connection, enum role role)
{
    php_stream *stream = stream_of(connection);
    if (stream != NULL && connection->doubt == DOUBT_ANY_REPLY) {
        if (role != ROLE_READ)
            return;
        connection->is_spoiled = true;
    } else if (stream != NULL && has_bytes_waiting(stream)) {
        /* They can also be a server's last words to an idle client, and clients know how to mend a lost connection. */
        roll_back(connection);
        recycle_now("a reply came on a lasting connection after its request had ended");
    }
    set_doubt(connection, DOUBT_NONE);
}

static bool claim(struct connection *connection, enum role role)
{
    if (connection == NULL)
        return true;
    if (!connection_claim(connection, role))
        return false;
    if (connection->doubt == DOUBT_NONE || worker.is_forked_child)
        return true;
    settle_doubt(connection, role);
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

/* One of popen()'s or proc_open()'s, which no wrapper has opened. */
static bool is_pipe(const zval *value)
{
    const php_stream *stream = Z_TYPE_P(value) == IS_RESOURCE ? stream_in(Z_RES_P(value)) : NULL;
    return stream != NULL && stream->ops == &php_stream_stdio_ops && stream->wrapper == NULL &&
           (stream->flags & PHP_STREAM_FLAG_NO_SEEK);
}

static ZEND_NAMED_FUNCTION(use_stream)
{
    bool is_in_request = current_request != NULL && !worker.is_classic;
    struct connection *first = is_in_request ? streams_connection_of(clients_argument(execute_data, 1)) : NULL;
    struct connection *second = is_in_request ? streams_connection_of(clients_argument(execute_data, 2)) : NULL;
    if (first != NULL || second != NULL)
        call_in_turn(first, second, execute_data, return_value);
    else if (is_pipe(clients_argument(execute_data, 1)) || is_pipe(clients_argument(execute_data, 2)))
        call_original_as(CALL_BLOCKING, execute_data, return_value);
    else
        call_wrapped(execute_data)->original(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

/* Opening a persistent socket again tests it, and frees it if it has died. The names are PHP's own. */
static ZEND_NAMED_FUNCTION(open_stream)
{
    struct connection *connection = NULL;
    const zval *flags = clients_argument(execute_data, 5);
    bool has_port = ZSTR_VAL(EX(func)->common.function_name)[0] == 'p';
    if (current_request != NULL && !worker.is_classic &&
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
