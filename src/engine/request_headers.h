/* A request's headers as PHP code sees them: which are passed on, under what keys, and how repeats are joined. */
#pragma once

#include "engine/request.h"

/* Room for a browser's headers, so that an array need not grow. */
#define REQUEST_HEADERS_USUAL_COUNT 16

/* The headers that PHP itself acts on, or NULL. They point into the array. */
struct header_inputs {
    char *content_type;
    char *cookies;
    char *authorization;
};

/* Once, in the host. */
void request_headers_startup(void);

/* Adds them under the keys of $_SERVER. The entries before `first_header` are no headers, and a header replaces them.
 */
struct header_inputs request_headers_add(zend_array *array, uint32_t first_header, const struct request *request);

/* What getallheaders() returns. */
zend_array *request_headers_by_name(const struct request *request);
