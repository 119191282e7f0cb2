/* Accepts connections on the first loop's thread, and deals each to the loop that has the fewest. */
#pragma once

#include "gateway/gateway.h"

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

struct loop;

enum acceptor_state {
    ACCEPTOR_UNOPENED,
    ACCEPTOR_WATCHING,
    ACCEPTOR_STALLED,
    ACCEPTOR_CLOSED,
};

struct acceptor {
    struct loop *loop;
    struct acceptor_listener {
        uv_poll_t poll;
        int socket;
        struct tls *tls;
    } listeners[2];
    size_t listener_count;
    size_t next_listener;
    uint16_t main_port; /* 0 on a Unix socket */
    enum acceptor_state state;
    uint64_t max_connections;
    uint64_t retry_ms; /* when to call acceptor_retry(), or UINT64_MAX */
    uint64_t next_warning_ms;
    bool has_warned;
    bool is_finishing;
    uint32_t accepted_while_finishing;
};

/* Takes the sockets only if it succeeds. */
int acceptor_init(struct acceptor *acceptor, struct loop *loop, struct gateway_listeners listeners);

/* Each of these three acts only once. */
void acceptor_open(struct acceptor *acceptor);
/* Accepts those that are waiting already, then closes. */
void acceptor_finish(struct acceptor *acceptor);
void acceptor_close(struct acceptor *acceptor);

void acceptor_retry(struct acceptor *acceptor);
