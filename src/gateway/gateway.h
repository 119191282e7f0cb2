/*
 * The gateway: event loops on threads of their own, which own every client connection and feed the channel. Call these
 * from the main thread. Callbacks run on the main loop, never from inside the call.
 */
#pragma once

#include "channel/front.h"
#include "config/config.h"

#include <uv.h>

struct gateway;
struct gateway_stats;
struct tls;

/* Sockets are bound, listening and non-blocking. */
struct gateway_listeners {
    int main;
    struct tls *tls; /* borrowed. If not NULL, `main` speaks TLS */
    int redirecting; /* a plain one beside that, or -1 */
};

/* The sockets become the gateway's. Nothing is accepted yet. */
int gateway_create(struct gateway **created, uv_loop_t *main_loop, const struct config *config,
                   struct channel_front *front, struct gateway_listeners listeners);

/* Begins to accept. */
void gateway_open(struct gateway *gateway);

/* PHP's post_max_size, on which the default body limit depends. Call for each generation that takes over. */
void gateway_set_post_max_size(struct gateway *gateway, uint64_t bytes);

/* Likewise that generation's real paths. Until the first call, every request goes to the entry file. */
void gateway_set_root(struct gateway *gateway, const char *document_root, const char *entry_file);

/*
 * The worker on `seat` is gone. Its finished responses are delivered, and its other requests fail: the one in
 * `overdue_slot`, unless that is CHANNEL_NO_SLOT, with 504. Once `done` is called the seat can be used again.
 */
void gateway_reclaim_seat(struct gateway *gateway, uint32_t seat, uint32_t overdue_slot, void (*done)(void *),
                          void *context);

/* While there is a text, which is copied, each request gets 500 with it as a plain-text body. NULL ends that. */
void gateway_show_boot_error(struct gateway *gateway, const char *text);

/* Closes the listener and idle connections, and the others after their response. `done`: no request is left. */
void gateway_drain(struct gateway *gateway, void (*done)(void *), void *context);

/* Answers every queued request, and any that comes later, with 503. */
void gateway_refuse_queued(struct gateway *gateway);

/* Sums the loops' counters. */
void gateway_read_stats(const struct gateway *gateway, struct gateway_stats *stats);

/* Closes what is left and joins the threads. Run the main loop once more afterwards, to finish closing. */
void gateway_destroy(struct gateway *gateway);
