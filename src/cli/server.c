#include "cli/server.h"

#include "base/clock.h"
#include "base/log_writer.h"
#include "base/memory.h"
#include "cli/admin_server.h"
#include "cli/internal.h"
#include "cli/notify.h"
#include "cli/snapshot.h"

#include <sys/param.h>
#include <unistd.h>

/* A little more than the supervisor allows cancelled workers, so that their last responses get out. */
#define UNWIND_MS 2500
#define FORCE_MS 2000
#define SCAN_MS 1000
/* One Ctrl-C can arrive twice: from the terminal, and from a wrapper that passes signals on. */
#define REPEAT_AFTER_NS NS_PER_SECOND

static void log_address(const char *message, const struct listener *listener)
{
    char text[ADDRESS_TEXT_BYTES];
    log_info(message, LOG_TEXT("addr", address_format(&listener->address, text)));
}

static void finish_if_done(struct server *server)
{
    if (server->is_pool_stopped && (server->is_gateway_drained || server->phase == SERVER_FORCING))
        uv_stop(&server->loop);
}

static void on_pool_stopped(void *context)
{
    struct server *server = context;
    server->is_pool_stopped = true;
    finish_if_done(server);
}

static void stop_pool(struct server *server)
{
    if (server->is_pool_stopping)
        return;
    server->is_pool_stopping = true;
    supervisor_stop(server->supervisor, on_pool_stopped, server);
}

static void on_gateway_drained(void *context)
{
    struct server *server = context;
    server->is_gateway_drained = true;
    stop_pool(server);
    finish_if_done(server);
}

static void log_remaining(struct server *server, enum log_level level, const char *message, const char *connections)
{
    if (server->has_failed)
        return;
    struct snapshot snapshot;
    snapshot_take(&snapshot, server);
    uint64_t open = counter_get(&snapshot.gateway.active_connections);
    uint64_t in_flight = MAX(counter_get(&snapshot.gateway.pending_requests), snapshot.in_flight);
    /* A deadline that costs nobody anything is not worth a warning. */
    if (level < LOG_LEVEL_WARN || open > 0 || in_flight > 0)
        LOG_AT(level, message, LOG_NUMBER(connections, open), LOG_NUMBER("in_flight_requests", in_flight));
    snapshot_free(&snapshot);
}

static void begin_shutdown(struct server *server);

static void on_deadline(uv_timer_t *timer)
{
    struct server *server = timer->data;
    switch (server->phase) {
    case SERVER_LEAVING:
        begin_shutdown(server);
        break;
    case SERVER_DRAINING:
        server->phase = SERVER_CANCELLING;
        log_remaining(server, LOG_LEVEL_WARN, "Drain timeout reached, cancelling in-flight requests",
                      "remaining_connections");
        gateway_refuse_queued(server->gateway);
        stop_pool(server);
        if (!server->is_pool_stopped)
            supervisor_cancel(server->supervisor);
        uv_timer_start(timer, on_deadline, UNWIND_MS, 0);
        break;
    case SERVER_CANCELLING:
        server->phase = SERVER_FORCING;
        /* The supervisor says so itself when it is workers that remain. */
        if (server->is_pool_stopped)
            log_remaining(server, LOG_LEVEL_WARN, "Forcing shutdown", "remaining_connections");
        uv_timer_start(timer, on_deadline, FORCE_MS, 0);
        finish_if_done(server);
        break;
    default:
        /* Only a process in uninterruptible sleep outlasts SIGKILL. It dies when it wakes. */
        log_warn("Exiting without waiting for a killed worker");
        log_writer_stop();
        _exit(server->has_failed);
    }
}

static void begin_shutdown(struct server *server)
{
    server->phase = SERVER_DRAINING;
    server->phase_since_ns = clock_now_ns();
    log_remaining(server, LOG_LEVEL_INFO, "Draining in-flight connections", "active_connections");
    listener_unlink(&server->public_listener);
    listener_unlink(&server->redirect_listener);
    supervisor_drain(server->supervisor);
    gateway_drain(server->gateway, on_gateway_drained, server);
    uv_timer_start(&server->deadline, on_deadline, server->config->drain_timeout_seconds * 1000, 0);
}

static void leave(struct server *server)
{
    log_info("Received shutdown signal, draining connections");
    notify_stopping("Draining");
    uint64_t delay = server->config->drain_delay_seconds;
    if (delay == 0 || !server->is_accepting) {
        begin_shutdown(server);
        return;
    }
    log_info("Serving on while readiness fails", LOG_NUMBER("seconds", delay));
    server->phase = SERVER_LEAVING;
    server->phase_since_ns = clock_now_ns();
    uv_timer_start(&server->deadline, on_deadline, delay * 1000, 0);
}

void server_reload(struct server *server, void (*done)(void *context, const char *error), void *context)
{
    if (server->is_accepting)
        notify_reloading();
    supervisor_reload(server->supervisor, done, context);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct server *server = handle->data;
    if (server->phase == SERVER_RUNNING && number == SIGHUP) {
        free(certificate_reload(&server->certificate));
        server_reload(server, NULL, NULL);
    } else if (server->phase == SERVER_RUNNING) {
        leave(server);
    } else if (server->phase <= SERVER_DRAINING && number == SIGINT &&
               clock_now_ns() - server->phase_since_ns > REPEAT_AFTER_NS) {
        on_deadline(&server->deadline);
    }
}

static void start_accepting(struct server *server)
{
    if (server->is_accepting || server->phase != SERVER_RUNNING)
        return;
    server->is_accepting = true;
    gateway_open(server->gateway);
    if (server->redirect_listener.socket >= 0)
        log_address("Redirecting to HTTPS", &server->redirect_listener);
    log_address("Server listening", &server->public_listener);
}

static void on_serving(void *context, uint64_t post_max_size, const struct generation_paths *paths)
{
    struct server *server = context;
    gateway_set_root(server->gateway, paths->document_root, paths->entry_file);
    gateway_set_post_max_size(server->gateway, post_max_size);
    gateway_show_boot_error(server->gateway, NULL);
    start_accepting(server);
    if (server->phase == SERVER_RUNNING)
        notify_ready("Serving");
}

static void on_boot_failed(void *context, const char *error)
{
    struct server *server = context;
    if (server->phase != SERVER_RUNNING)
        return;
    if (server->config->watch) {
        gateway_show_boot_error(server->gateway, error);
        start_accepting(server);
    } else if (!server->is_accepting) {
        log_error("Start-up failed", LOG_TEXT("error", error));
        notify_stopping(error);
        server->has_failed = true;
        begin_shutdown(server);
        return;
    }
    char *status = memory_format("The latest boot failed: %s", error);
    notify_ready(status);
    free(status);
}

static void on_reclaim_seat(void *context, uint32_t seat, uint32_t overdue_slot, void (*done)(void *), void *argument)
{
    struct server *server = context;
    gateway_reclaim_seat(server->gateway, seat, overdue_slot, done, argument);
}

static void on_scan(uv_timer_t *timer)
{
    struct server *server = timer->data;
    struct gateway_stats stats;
    gateway_read_stats(server->gateway, &stats);
    struct shedding_queue queue = {channel_front_depth(&server->front), server->config->queue_capacity,
                                   server->config->queue_wait_timeout_ms * 1000};
    shedding_scan(&server->shedding, &stats, queue, clock_now_ns());
}

/* Nothing is running yet that the end of the process would not clean up. */
static void require(struct server *server, int error, const char *step)
{
    if (error >= 0)
        return;
    log_error("Start-up failed",
              LOG_TEXT("error", memory_format("Cannot %s: %s. Raise this process's limits (ulimit -a), or lower "
                                              "PHP_WORKERS, TOKIO_WORKERS or MAX_CONNECTIONS",
                                              step, strerror(-error))));
    listener_unlink(&server->public_listener);
    listener_unlink(&server->redirect_listener);
    listener_unlink(&server->internal_listener);
    listener_unlink(&server->admin_listener);
    log_writer_stop();
    _exit(EXIT_FAILURE);
}

static void watch_signals(struct server *server)
{
    static const int numbers[ARRAY_LENGTH(server->signals)] = {SIGTERM, SIGINT, SIGQUIT, SIGHUP};
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++) {
        require(server, uv_signal_init(&server->loop, &server->signals[i]), "watch signals");
        server->signals[i].data = server;
        require(server, uv_signal_start(&server->signals[i], on_signal, numbers[i]), "watch signals");
        sigaddset(&watched, numbers[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
}

static void start_parts(struct server *server)
{
    const struct config *config = server->config;
    require(server, uv_loop_init(&server->loop), "create an event loop");
    uv_timer_init(&server->loop, &server->deadline);
    server->deadline.data = server;
    watch_signals(server);

    struct channel_geometry geometry = {
        .loops = (uint32_t)config->gateway_threads,
        .slots_per_loop = (uint32_t)roundup(config->max_connections + config->queue_capacity, 64),
        .seats = supervisor_seats_needed(config),
        .queue_capacity = (uint32_t)config->queue_capacity,
    };
    require(server, channel_front_create(&server->front, geometry), "create the memory shared with workers");
    struct gateway_listeners listeners = {server->public_listener.socket, server->certificate.tls,
                                          server->redirect_listener.socket};
    require(server, gateway_create(&server->gateway, &server->loop, config, &server->front, listeners),
            "start the gateway");
    if (server->admin_listener.socket >= 0)
        require(server, admin_server_start(server), "serve the control socket");
    if (server->internal_listener.socket >= 0) {
        require(server, internal_start(server), "serve INTERNAL_ADDR");
        log_address("Internal server listening", &server->internal_listener);
    }
    struct supervisor_events events = {server, on_serving, on_boot_failed, on_reclaim_seat};
    require(server,
            supervisor_start(&server->supervisor, &server->loop, config, &server->front, server->engine, events),
            "start the engine");
    uv_timer_init(&server->loop, &server->scan);
    server->scan.data = server;
    uv_timer_start(&server->scan, on_scan, SCAN_MS, SCAN_MS);
}

static void stop_parts(struct server *server)
{
    listener_unlink(&server->internal_listener);
    listener_unlink(&server->admin_listener);
    responder_stop(&server->internal);
    responder_stop(&server->admin);
    uv_close((uv_handle_t *)&server->deadline, NULL);
    uv_close((uv_handle_t *)&server->scan, NULL);
    gateway_destroy(server->gateway);
    supervisor_destroy(server->supervisor);

    /* The signals stay caught until the process ends, or a late one would cost the last lines and the exit code. */
    for (size_t i = 0; i < ARRAY_LENGTH(server->signals); i++)
        uv_unref((uv_handle_t *)&server->signals[i]);
    uv_run(&server->loop, UV_RUN_NOWAIT);
    channel_front_destroy(&server->front);
}

int server_run(struct server *server)
{
    server->started_ns = clock_now_ns();
    start_parts(server);
    uv_run(&server->loop, UV_RUN_DEFAULT);
    if (!server->has_failed && server->is_gateway_drained)
        log_info("All connections drained");
    stop_parts(server);
    if (server->has_failed)
        return EXIT_FAILURE;
    log_info("Server stopped");
    return EXIT_SUCCESS;
}
