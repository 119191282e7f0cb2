/*
 * Makes a worker's requests with the same session id take turns, whether or not the save handler locks. Only a parked
 * request can be in another's way, so only those are recorded.
 */
#pragma once

#include "engine/engine.h"

struct session_turn;

/* Before the entry script, and after the loop. Closing only frees the record, so later sessions still open. */
void session_turns_open(void);
void session_turns_close(void);

/* Waits until no other request has the session that is about to open. Returns false if it must not open. */
bool session_turn_await(void);

/* The running request parks. Returns the turn that it holds meanwhile, or NULL; `held` is the one from last time. */
struct session_turn *session_turn_update(struct session_turn *held);

/* Harmless on NULL. */
void session_turn_release(struct session_turn *turn);

/* Whether the running request is waiting for its turn. A cell of the session's. */
extern WORKER_LOCAL bool session_is_awaiting_turn;
