/* Any bytes on a connection, in HTTP/1 or HTTP/2: each stream's events keep the promises of stream.h. */
#include "config/load.h"
#include "fuzz.h"
#include "http/server.h"

#include <sys/param.h>
#include <unistd.h>

#define PIECE_BYTES 97
#define LAST_TURNS 4

/* It is freed when its stream is over, so the sanitizer sees any later event, and any stream that never ends. */
struct owner {
    struct http_stream *stream;
    size_t target_length; /* chooses the kind of answer */
    size_t left;
    bool is_receiving;
};

static uv_loop_t loop;
static struct http_server server;
static int connections;

static void send_rest(struct owner *owner, const struct http_response *head)
{
    static const char body[200000];
    bool cuts = owner->target_length % 5 == 4;
    ssize_t taken = http_stream_send(owner->stream, head, (struct span){body, owner->left}, !cuts);
    if (taken >= 0 && (owner->left -= (size_t)taken) > 0)
        return;
    if (taken >= 0 && cuts)
        http_stream_cut(owner->stream);
    free(owner);
}

static void answer(void *context, uint16_t status)
{
    struct owner *owner = context;
    owner->is_receiving = false;
    owner->left = (size_t[]){0, 5, 200000}[owner->target_length % 3];
    send_rest(owner, &(struct http_response){.status = status, .length = HTTP_LENGTH_UNKNOWN, .has_body = true});
}

static void on_begun(void *context, struct http_stream *stream, const struct http_request *request,
                     const struct span *body)
{
    (void)context;
    if (request->refusal == 0) {
        REQUIRE(http_is_token(request->method) && http_is_text(request->target) && request->target.length > 0);
        for (size_t i = 0; i < request->field_count; i++)
            REQUIRE(http_is_token(request->fields[i].name) && http_is_text(request->fields[i].value));
        REQUIRE(body == NULL || body->length == request->body_length);
    }
    struct owner *owner = memory_require(malloc(sizeof(*owner)));
    *owner = (struct owner){.stream = stream, .target_length = request->target.length, .is_receiving = body == NULL};
    http_stream_own(stream, owner);
    if (request->refusal != 0)
        answer(owner, request->refusal);
    else if (body != NULL && owner->target_length % 7 != 6)
        answer(owner, 200);
}

static void on_received(void *context, struct span bytes, bool is_last)
{
    REQUIRE(((struct owner *)context)->is_receiving);
    if (is_last || memchr(bytes.data, '!', bytes.length))
        answer(context, is_last ? 200 : 413);
}

static void on_hung_up(void *context)
{
    REQUIRE(!((struct owner *)context)->is_receiving);
}

static void on_writable(void *context)
{
    send_rest(context, NULL);
}

static void on_disconnected(void *context)
{
    (void)context;
    connections--;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    static const struct http_events events = {on_begun,    on_received, answer,         on_hung_up,
                                              on_writable, free,        on_disconnected};
    static struct config config;
    static struct config_report report;
    config_load(&config, (char *[]){"--h2-max-concurrent-streams=4", "--h2-max-pending-reset=4", NULL}, &report);
    uv_loop_init(&loop);
    http_server_init(&server, &loop, &config, &events, NULL);
    return 0;
}

static void turn(int client)
{
    static char ignored[1 << 16];
    uv_run(&loop, UV_RUN_NOWAIT);
    http_server_run(&server);
    recv(client, ignored, sizeof(ignored), 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    connections = 1;
    server.is_draining = false;
    http_server_adopt(&server, ends[0], NULL);
    for (size_t sent = 0; sent < size; sent += PIECE_BYTES) {
        send(ends[1], data + sent, MIN(PIECE_BYTES, size - sent), MSG_NOSIGNAL);
        turn(ends[1]);
        if (sent == 0 && size % 4 == 0)
            http_server_drain(&server);
    }
    for (int i = 0; i < LAST_TURNS; i++)
        turn(ends[1]);
    close(ends[1]);
    turn(-1);
    http_server_close_all(&server);
    uv_run(&loop, UV_RUN_NOWAIT);
    REQUIRE(connections == 0 && http_server_deadline(&server) == UINT64_MAX);
    return 0;
}
