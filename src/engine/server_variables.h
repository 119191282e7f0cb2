/* $_SERVER. All that never varies is built once, and each request gets a copy in which only the rest is set. */
#pragma once

#include "engine/request_headers.h"

/* Once, in the host. */
void server_variables_startup(void);

/* The SAPI's callback, which only the bootstrap uses. */
void server_variables_for_bootstrap(zval *array);

/* What PHP's SAPI layer is told of the request. */
struct server_inputs {
    struct header_inputs headers;
    char *script; /* its absolute path; in classic mode only */
    char *query;  /* never NULL; points into the request */
};

zend_array *server_variables_build(const struct request *request, struct server_inputs *inputs);

/* Drops the strings that one request's array leaves for the next. */
void server_variables_forget(void);

/* Whether the name was in the environment when the engine started. */
bool server_variables_is_inherited(const char *name, size_t length);
