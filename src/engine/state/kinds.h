/* The kinds of request state, each defined in the file of its name, and what they offer to the rest of the engine. */
#pragma once

#include "engine/state/state.h"

extern const struct state_kind state_assertion;
extern const struct state_kind state_connections;
extern const struct state_kind state_context;
extern const struct state_kind state_directory;
extern const struct state_kind state_encoding;
extern const struct state_kind state_environment;
extern const struct state_kind state_executor;
extern const struct state_kind state_handlers;
extern const struct state_kind state_ini;
extern const struct state_kind state_last_errors;
extern const struct state_kind state_libxml;
extern const struct state_kind state_locale;
extern const struct state_kind state_mysqli;
extern const struct state_kind state_opcache;
extern const struct state_kind state_output;
extern const struct state_kind state_output_buffers;
extern const struct state_kind state_revolt;
extern const struct state_kind state_sapi;
extern const struct state_kind state_seed;
extern const struct state_kind state_session;
extern const struct state_kind state_session_handler;
extern const struct state_kind state_setters;
extern const struct state_kind state_shutdown_functions;
extern const struct state_kind state_standard;
extern const struct state_kind state_superglobals;
extern const struct state_kind state_ticks;
extern const struct state_kind state_timezone;
extern const struct state_kind state_umask;
extern const struct state_kind state_url_rewriter;

/* Yoke\context(): the running request's object, made on first use. Borrowed. */
zend_object *context_object(void);

/* The running request's $_SERVER as the server built it. Borrowed. */
zend_array *sapi_server_variables(void);

/* Runs a step in which PHP reads the client's input, as PHP does while it starts a request. */
void sapi_take_input(void (*step)(void));

/* Reads what is left of the body into php://input, before the slot is given up. */
void sapi_keep_body(void);

/* What classic mode, which has no table, needs of some kinds. */
void context_forget(void);
void directory_move_thread(void);
void environment_isolate_requests(void);
void environment_end_request(void);
void superglobals_give_server_to_filter(zend_array *server);

/* Makes gettext look again, after a change to the locale or the environment. */
void locale_forget_translations(void);

/* Around the worker's PHP request, which is no visitor's. */
void session_prepare_worker(void);
void locale_prepare_worker(void);
void locale_release_worker(void);
void environment_release_worker(void);
