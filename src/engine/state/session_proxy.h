/*
 * Stands between ext/session and whichever save handler is chosen, since PHP has no hook there. It waits for the
 * request's turn before a session opens, and sees to it that a request that is cut short leaves no lock behind.
 */
#pragma once

#include "engine/engine.h"

/* Once in the host. */
void session_proxy_startup(void);

/* Before the entry script. Every handler that is chosen from then on gets a proxy. */
void session_proxy_prepare_worker(void);

/* Gives one to the current handler. */
void session_proxy_install(void);

/* Closes what a built-in handler has open, also beneath a subclass of SessionHandler. Runs no PHP code. */
void session_proxy_close_built_in(void);
