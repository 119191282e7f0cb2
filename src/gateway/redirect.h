/* The plain listener beside a TLS one. Nothing that comes by it reaches PHP. Private to this folder. */
#pragma once

#include "gateway/request.h"

/* Whether the request came by that listener. */
static inline bool redirect_is_due(const struct request *request)
{
    return request->loop->gateway->config->tls_cert != NULL && !http_stream_endpoints(request->stream)->is_secure;
}

/* Answers with an ACME token, or else with the way to HTTPS. `file` is what the target names, or NULL. */
void redirect_answer(struct request *request, const struct http_request *head, struct file *file);
