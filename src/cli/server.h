/* One running server: the parts that `yoke serve` puts together, and its life from boot to exit. Main thread only. */
#pragma once

#include "cli/certificate.h"
#include "cli/listener.h"
#include "cli/responder.h"
#include "gateway/gateway.h"
#include "gateway/shedding.h"
#include "supervisor/supervisor.h"

enum server_phase {
    SERVER_RUNNING,
    SERVER_LEAVING, /* serves as before, but is not ready */
    SERVER_DRAINING,
    SERVER_CANCELLING,
    SERVER_FORCING,
};

struct server {
    /* Filled in by whoever starts it. A listener that is not wanted has the socket -1. */
    const struct config *config;
    struct listener public_listener;
    struct listener redirect_listener;
    struct listener internal_listener;
    struct listener admin_listener;
    struct certificate certificate;
    int engine;

    uint64_t started_ns;
    uv_loop_t loop;
    struct channel_front front;
    struct gateway *gateway;
    struct supervisor *supervisor;
    struct responder internal;
    struct responder admin;
    uv_signal_t signals[4];
    uv_timer_t deadline;
    uv_timer_t scan;
    struct shedding shedding;

    enum server_phase phase;
    uint64_t phase_since_ns;
    bool is_accepting;
    bool was_pool_down; /* at the latest health check */
    bool has_failed;
    bool is_gateway_drained;
    bool is_pool_stopping;
    bool is_pool_stopped;
};

/* As supervisor_reload(), and tells the service manager. */
void server_reload(struct server *server, void (*done)(void *context, const char *error), void *context);

/* Serves until a signal or a failed first boot, and returns the exit code. */
int server_run(struct server *server);
