#include "cli/internal.h"

#include "base/clock.h"
#include "base/memory.h"
#include "cli/metrics.h"
#include "cli/snapshot.h"
#include "config/describe.h"
#include "http/http1_head.h"
#include "http/syntax.h"

#include <errno.h>
#include <jansson.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JSON "application/json"
#define PROMETHEUS "text/plain; version=0.0.4; charset=utf-8"
#define REPLACEMENT_PATIENCE_NS (2 * NS_PER_SECOND)

/* Writes the body and returns the status. */
typedef unsigned page_writer(FILE *body, struct server *server);

/*
 * The moment between a lone worker and its replacement is no outage. A replacement that is slow is one, and so is
 * every attempt from then on until a worker serves, or a failing bootstrap would make the probe flap.
 */
static bool is_pool_up(struct server *server, const struct snapshot *snapshot)
{
    bool is_replacing = false;
    for (size_t i = 0; i < snapshot->worker_count; i++) {
        const struct worker_snapshot *worker = &snapshot->workers[i];
        is_replacing |= worker->report.phase == WORKER_BOOTING && worker->uptime_ns < REPLACEMENT_PATIENCE_NS &&
                        worker->report.generation == snapshot->pool->generation;
    }
    server->was_pool_down = snapshot->by_phase[WORKER_SERVING] == 0 && (server->was_pool_down || !is_replacing);
    return !server->was_pool_down;
}

static unsigned write_liveness(FILE *body, struct server *server)
{
    (void)server;
    fputs("liveness", body);
    return 200;
}

static unsigned write_startup(FILE *body, struct server *server)
{
    fputs("startup", body);
    return supervisor_stats(server->supervisor)->generation > 0 ? 200 : 503;
}

static unsigned write_readiness(FILE *body, struct server *server)
{
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    bool is_ready = is_pool_up(server, &snapshot) && !snapshot.pool->is_stalled && server->phase == SERVER_RUNNING;
    snapshot_free(&snapshot);
    fputs("readiness", body);
    return is_ready ? 200 : 503;
}

static unsigned write_health(FILE *body, struct server *server)
{
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    bool is_up = is_pool_up(server, &snapshot);
    bool is_healthy = is_up && !snapshot.pool->is_stalled;
    json_t *health = json_object();
    json_object_set_new(health, "status", json_string(is_healthy ? "ok" : "degraded"));
    json_object_set_new(health, "uptime_secs", json_integer(snapshot.uptime_ns / NS_PER_SECOND));
    json_object_set_new(health, "total_requests", json_integer(counter_get(&snapshot.gateway.requests)));
    json_object_set_new(health, "active_connections", json_integer(counter_get(&snapshot.gateway.active_connections)));
    json_object_set_new(health, "executor_healthy", json_boolean(is_up));
    json_object_set_new(health, "pool_stalled", json_boolean(snapshot.pool->is_stalled));
    json_object_set_new(health, "plugins", json_object());
    json_dumpf(health, body, 0);
    json_decref(health);
    snapshot_free(&snapshot);
    return is_healthy ? 200 : 503;
}

static unsigned write_metrics(FILE *body, struct server *server)
{
    metrics_print(body, server);
    return 200;
}

static unsigned write_config(FILE *body, struct server *server)
{
    describe_values(body, server->config);
    return 200;
}

static const struct route {
    const char *path;
    page_writer *write;
    const char *type;
    bool is_open_to_all;
} routes[] = {
    {"/health", write_health, JSON, true},          {"/health/liveness", write_liveness, PLAIN_TEXT, true},
    {"/healthz", write_liveness, PLAIN_TEXT, true}, {"/health/readiness", write_readiness, PLAIN_TEXT, true},
    {"/readyz", write_readiness, PLAIN_TEXT, true}, {"/health/startup", write_startup, PLAIN_TEXT, true},
    {"/startupz", write_startup, PLAIN_TEXT, true}, {"/metrics", write_metrics, PROMETHEUS, false},
    {"/config", write_config, JSON, false},
};

static const struct route *find_route(struct span target)
{
    const char *query = memchr(target.data, '?', target.length);
    struct span path = query ? span_before(target, (size_t)(query - target.data)) : target;
    for (size_t i = 0; i < ARRAY_LENGTH(routes); i++) {
        if (span_equals(path, span_of(routes[i].path)))
            return &routes[i];
    }
    return NULL;
}

static bool is_allowed(const struct caller *caller, const char *allowed)
{
    struct address peer;
    return !allowed || (caller_address(caller, &peer) == 0 && address_list_contains(allowed, &peer) == 1);
}

/* Returns 0 if the route is to answer. */
static unsigned refusal_for(const struct http_request *request, const struct route *route, bool may_see_all)
{
    if (request->refusal)
        return request->refusal;
    if (!may_see_all && !(route && route->is_open_to_all))
        return 403;
    if (!route)
        return 404;
    /* HAProxy's health check is OPTIONS unless told otherwise. */
    bool only_reads = span_equals(request->method, SPAN("GET")) || span_equals(request->method, SPAN("HEAD")) ||
                      span_equals(request->method, SPAN("OPTIONS"));
    return only_reads ? 0 : 405;
}

static void respond(struct caller *caller, unsigned status, const char *type, const char *body, bool is_head)
{
    char date[HTTP_DATE_LENGTH];
    http_date_format(date, time(NULL));
    struct span reason = http_reason(status);
    char *response = memory_format("HTTP/1.1 %u %.*s\r\nDate: %.*s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                                   "Cache-Control: no-store\r\n%sConnection: close\r\n\r\n%s",
                                   status, (int)reason.length, reason.data, HTTP_DATE_LENGTH, date, type, strlen(body),
                                   status == 405 ? "Allow: GET, HEAD, OPTIONS\r\n" : "", is_head ? "" : body);
    caller_answer(caller, response, strlen(response));
}

static void on_question(void *context, struct caller *caller, char *question, size_t length)
{
    struct server *server = context;
    struct http_request request;
    if (http1_head_parse(&(struct http1_head_scan){0}, question, length, RESPONDER_QUESTION_BYTES, &request) == -EAGAIN)
        return;
    const struct route *route = find_route(request.target);
    unsigned refusal = refusal_for(&request, route, is_allowed(caller, server->config->internal_allow_ips));

    char *text;
    size_t text_length;
    FILE *body = memory_require(open_memstream(&text, &text_length));
    unsigned status = refusal ? refusal : route->write(body, server);
    if (refusal)
        fprintf(body, "%u %.*s", status, (int)http_reason(status).length, http_reason(status).data);
    fclose(body);
    respond(caller, status, refusal ? PLAIN_TEXT : route->type, text, span_equals(request.method, SPAN("HEAD")));
    free(text);
}

int internal_start(struct server *server)
{
    const struct listener *listener = &server->internal_listener;
    server->internal = (struct responder){.ask = on_question, .context = server};
    return responder_start(&server->internal, &server->loop, listener->socket, listener->address.any.sa_family);
}
