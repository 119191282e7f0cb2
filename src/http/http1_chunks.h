/* Decodes the chunked transfer coding (RFC 9112, section 7.1). Extensions and trailers are checked, then dropped. */
#pragma once

#include "base/span.h"

#include <stdint.h>

/* For one chunk's size with its extensions; the last chunk's includes the trailers. */
#define HTTP1_MAX_CHUNK_FRAMING_BYTES 16384

/* Starts as all zeros. */
struct http1_chunks {
    uint64_t left;
    uint32_t framing_bytes;
    uint8_t state;
};

/*
 * Consumes `input` up to the end of the next piece of data, which it returns in `data`, possibly empty. Returns 1 at
 * the end of the body, 0 if more is to come, or -EPROTO.
 */
int http1_chunks_next(struct http1_chunks *chunks, struct span *input, struct span *data);
