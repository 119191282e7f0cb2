/* The request and response as PHP's SAPI layer has them: status, headers, body, uploads and credentials. */
#include "engine/graveyard.h"
#include "engine/hooks/functions.h"
#include "engine/server_variables.h"
#include "engine/state/kinds.h"

#include <SAPI.h>
#include <php_main.h>

static zif_handler php_request_parse_body;

static WORKER_LOCAL zend_array *server;
static WORKER_LOCAL zend_array *earlier_bodies; /* streams, by handle; or NULL */

zend_array *sapi_server_variables(void)
{
    return server;
}

/* PHP replaces both of these without freeing them, and leaves that to the end of its own request. */
static ZEND_NAMED_FUNCTION(parse_body)
{
    php_stream *body = SG(request_info).request_body;
    if (body != NULL && !worker.is_classic) {
        earlier_bodies = earlier_bodies ?: zend_new_array(0);
        zend_hash_index_update_ptr(earlier_bodies, (zend_ulong)body->res->handle, body);
    }
    if (SG(request_info).content_type_dup != NULL && SG(request_info).post_entry == NULL) {
        efree(SG(request_info).content_type_dup);
        SG(request_info).content_type_dup = NULL;
    }
    php_request_parse_body(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void startup(void)
{
    php_request_parse_body = function_hook("request_parse_body", parse_body);
}

static bool adopt(void)
{
    state_track_zeroed(&SG(server_context), offsetof(sapi_globals_struct, global_stat));
    STATE_TRACK_ZEROED(SG(rfc1867_uploaded_files));
    STATE_TRACK_ZEROED(SG(global_request_time));
    STATE_TRACK_ZEROED(SG(callback_func));
    STATE_TRACK_ZEROED(SG(fci_cache));
    STATE_TRACK_ZEROED(PG(connection_status));
    STATE_TRACK_ZEROED(PG(header_is_being_sent));
    STATE_TRACK_ZEROED(server);
    STATE_TRACK_ZEROED(earlier_bodies);
    SG(request_info).path_translated = engine.setup.entry_file;
    SG(sapi_headers).http_response_code = 200;
    zend_llist_init(&SG(sapi_headers).headers, sizeof(sapi_header_struct), (llist_dtor_func_t)sapi_free_header, false);
    return true;
}

static void add_credential(const char *name, const char *value)
{
    zval text;
    if (value == NULL)
        return;
    ZVAL_STRING(&text, value);
    zend_hash_str_update(server, name, strlen(name), &text);
}

/* A client's oversized form is no reason to call an error handler that the application set up for its own code. */
void sapi_take_input(void (*step)(void))
{
    int handler_mask = EG(user_error_handler_error_reporting);
    EG(user_error_handler_error_reporting) = 0;
    PG(during_request_startup) = true;
    current_request->no_park_depth++;
    step();
    current_request->no_park_depth--;
    PG(during_request_startup) = false;
    EG(user_error_handler_error_reporting) = handler_mask;
}

static void activate(void)
{
    struct request *request = request_with_client();
    if (request == NULL)
        return;
    struct server_inputs inputs;
    server = server_variables_build(request, &inputs);
    if (inputs.headers.authorization != NULL && php_handle_auth_data(inputs.headers.authorization) == 0) {
        add_credential("PHP_AUTH_USER", SG(request_info).auth_user);
        add_credential("PHP_AUTH_PW", SG(request_info).auth_password);
        add_credential("PHP_AUTH_DIGEST", SG(request_info).auth_digest);
    }
    SG(server_context) = request;
    SG(request_info).request_method = request->http.texts[WIRE_METHOD].data;
    SG(request_info).request_uri = (char *)request->http.texts[WIRE_TARGET].data;
    SG(request_info).query_string = inputs.query;
    SG(request_info).content_type = inputs.headers.content_type;
    SG(request_info).content_length = (zend_long)request->http.facts.body_length;
    SG(request_info).cookie_data = inputs.headers.cookies;

    sapi_take_input(sapi_activate);
    SG(global_request_time) = request->start_time;
    if (PG(expose_php) && !SG(headers_sent))
        sapi_add_header(SAPI_PHP_VERSION_HEADER, sizeof(SAPI_PHP_VERSION_HEADER) - 1, 1);
}

void sapi_keep_body(void)
{
    if (SG(post_read) || SG(read_post_bytes) == SG(request_info).content_length)
        return;
    char buffer[SAPI_POST_BLOCK_SIZE];
    php_stream *input = php_stream_open_wrapper("php://input", "rb", 0, NULL);
    while (input != NULL && php_stream_read(input, buffer, sizeof(buffer)) > 0)
        continue;
    if (input != NULL)
        php_stream_close(input);
}

static ssize_t read_nothing(php_stream *stream, char *buffer, size_t length)
{
    stream->eof = true;
    return 0;
}

static int free_input(php_stream *stream, int closes_handle)
{
    efree(stream->abstract);
    return 0;
}

static const php_stream_ops spent_input = {.read = read_nothing, .close = free_input, .label = "Input"};

/*
 * A php://input handle can outlive its request, in a PSR-7 object, and would then read freed memory or the next
 * request's body. All of them are younger than the body, and the private part of each begins with it.
 */
static void close_body(php_stream *body)
{
    zend_resource *resource;
    ZEND_HASH_REVERSE_FOREACH_PTR(&EG(regular_list), resource)
    {
        php_stream *stream = resource->ptr;
        if (resource->type != php_file_le_stream())
            continue;
        if (stream == body) {
            php_stream_close(body);
            return;
        }
        if (stream->ops != &spent_input && strcmp(stream->ops->label, "Input") == 0 &&
            *(php_stream **)stream->abstract == body) {
            stream->ops = &spent_input;
            stream->readpos = stream->writepos = 0;
        }
    }
    ZEND_HASH_FOREACH_END();
}

static void close_earlier_bodies(void)
{
    php_stream *body;
    ZEND_HASH_FOREACH_PTR(earlier_bodies, body)
    {
        if (body != SG(request_info).request_body)
            close_body(body);
    }
    ZEND_HASH_FOREACH_END();
    zend_hash_release(earlier_bodies);
}

static void end(void)
{
    PG(during_request_startup) = false;
    if (earlier_bodies != NULL)
        close_earlier_bodies();
    if (SG(request_info).request_body != NULL)
        close_body(SG(request_info).request_body);
    graveyard_add(&SG(callback_func));
    /* The gateway has the whole body already, so there is nothing to drain. */
    SG(post_read) = true;
    if (SG(server_context) != NULL)
        sapi_deactivate_module();
    else
        zend_llist_destroy(&SG(sapi_headers).headers);
    sapi_deactivate_destroy();
    if (server != NULL)
        zend_array_release(server);
}

const struct state_kind state_sapi = {
    .name = "sapi",
    .startup = startup,
    .adopt = adopt,
    .activate = activate,
    .end = end,
    .restore = server_variables_forget,
};
