/*
 * A small server on the main loop, for operators: one question and one answer on each connection. Time, size and the
 * number of connections are bounded, and a new client pushes out the oldest, so idle ones cannot starve a probe.
 */
#pragma once

#include "base/list.h"
#include "base/span.h"
#include "config/address.h"

#include <uv.h>

#define RESPONDER_QUESTION_BYTES 8192

struct caller;

struct responder {
    /*
     * Called with all that has come, which it may change, each time there is more. It answers, holds the caller, or
     * else waits for more; a question that has reached RESPONDER_QUESTION_BYTES and is neither answered nor held is
     * dropped.
     */
    void (*ask)(void *context, struct caller *caller, char *question, size_t length);
    void *context;

    /* Private. */
    union responder_stream {
        uv_handle_t handle;
        uv_stream_t stream;
        uv_tcp_t tcp;
        uv_pipe_t pipe;
    } listener;
    bool is_open;
    struct list callers; /* oldest first */
    size_t caller_count;
};

/* Set `ask` and `context` first. `socket` listens, and becomes the responder's. */
int responder_start(struct responder *responder, uv_loop_t *loop, int socket, int family);

/* Closes the listener and every connection. Harmless on a zeroed responder. */
void responder_stop(struct responder *responder);

int caller_address(const struct caller *caller, struct address *address);

/* Lifts the time limit. The caller stays valid, even if it hangs up, until it is answered; so it must be. */
void caller_hold(struct caller *caller);

/* Takes `answer`, which is allocated, sends it and closes. The caller is not to be used again. */
void caller_answer(struct caller *caller, char *answer, size_t length);
