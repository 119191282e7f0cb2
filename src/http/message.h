/* The head of a request and of a response, whatever the version of HTTP. Both only borrow their bytes. */
#pragma once

#include "base/span.h"
#include "channel/wire.h"

#include <stdint.h>

#define HTTP_MAX_FIELDS 1000
#define HTTP_LENGTH_UNKNOWN UINT64_MAX
/* For a response's reason, names and values together, with four more bytes for each field. */
#define HTTP_MAX_RESPONSE_HEAD_BYTES ((size_t)272 * 1024)

struct http_request {
    uint16_t refusal;        /* if not 0, the status that the request deserves; the texts may then be empty */
    const char *explanation; /* of the refusal, if its status does not say enough */
    enum wire_protocol protocol;
    struct span method;
    struct span target;    /* path and query, or "*" */
    struct span authority; /* empty if it names none */
    bool has_body;         /* even an empty one */
    uint64_t body_length;
    bool expects_continue;
    bool wants_keep_alive;
    size_t field_count;
    struct field fields[HTTP_MAX_FIELDS]; /* without those that frame the body */
};

static inline void http_request_clear(struct http_request *request)
{
    memset(request, 0, offsetof(struct http_request, fields));
    request->protocol = WIRE_HTTP_1_1;
    request->method = request->target = request->authority = SPAN("");
}

/* Its texts are valid, and it has no field that concerns the connection or the framing, and no Date. */
struct http_response {
    uint16_t status;
    struct span reason; /* empty: the standard one */
    const struct field *fields;
    size_t field_count;
    uint64_t length; /* for Content-Length */
    bool has_body;
    bool closes; /* no request may follow on its connection */
};
