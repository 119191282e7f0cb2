/*
 * How a request and a response are spelled in a slot, whatever the HTTP version.
 *
 * A request is a fixed record, its texts, then its fields. Output is any number of 1xx heads, the final head, then
 * the body. A head is a fixed record, its reason phrase, then its fields. A field is two 32-bit lengths, the name and
 * the value.
 */
#pragma once

#include "base/span.h"

#include <stdint.h>

enum wire_protocol {
    WIRE_HTTP_1_0,
    WIRE_HTTP_1_1,
    WIRE_HTTP_2,
};

enum wire_text {
    WIRE_METHOD,
    WIRE_TARGET,    /* path and query, as received */
    WIRE_AUTHORITY, /* host and port, from the target or Host; empty if there is neither */
    WIRE_ID,
    WIRE_REMOTE_ADDRESS,
    WIRE_LOCAL_ADDRESS,
    WIRE_SCRIPT_NAME, /* the script to run: decoded, from the root, with a leading slash; empty for the entry file */
    WIRE_PATH_INFO,   /* in classic mode, the decoded path that follows the script */
    WIRE_TEXT_COUNT,
};

struct wire_request {
    struct wire_request_facts {
        uint64_t queued_ns;
        uint64_t body_length;
        uint16_t remote_port;
        uint16_t local_port;
        uint8_t protocol;
        bool is_secure;
        bool has_body; /* it had Content-Length, even 0, or was chunked */
    } facts;
    struct span texts[WIRE_TEXT_COUNT]; /* NUL-terminated once decoded */
};

/* Encoded fields, not yet read. */
struct wire_fields {
    struct span rest;
};

struct wire_head {
    uint16_t status;
    struct span reason; /* empty: the standard one */
    struct wire_fields fields;
};

/* Returns the bytes written, or 0 if they do not fit. */
size_t wire_request_encode(char *out, size_t room, const struct wire_request *request, const struct field *fields,
                           size_t field_count);

/* The length of the encoded request at `encoded`. The gateway wrote it, so neither of these two checks it. */
size_t wire_request_length(const char *encoded);
struct wire_fields wire_request_decode(const char *encoded, struct wire_request *request);

/* Writes a head piece by piece. `length` is 0 after something did not fit. */
struct wire_head_writer {
    char *out;
    size_t room;
    size_t length;
};

void wire_head_begin(struct wire_head_writer *writer, uint16_t status, struct span reason);
void wire_head_add(struct wire_head_writer *writer, struct field field);

/* Gives a head that was already written another status, with the standard reason. */
void wire_head_replace_status(char *encoded, uint16_t status);

/* Returns the head's length, or -EPROTO if `output` does not begin with a whole head with a status of 100 to 999. */
int wire_head_decode(struct span output, struct wire_head *head);

/*
 * Returns 1 and the next field, 0 at the end, or -EPROTO. Lengths are checked. The bytes are not, and a worker can
 * still change them: check a copy.
 */
int wire_fields_next(struct wire_fields *fields, struct field *field);
