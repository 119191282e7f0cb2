/* Parses the head of an HTTP/1 request (RFC 9112). Whatever two readers could take differently is refused. */
#pragma once

#include "http/message.h"

/* How far an unfinished head has been checked, so that each byte is read at most twice. Starts as all zeros. */
struct http1_head_scan {
    uint32_t line_start;
    uint32_t checked;
};

/*
 * Reads the head at the start of `input`, which it may change. Returns its length; or -EAGAIN, to be called again with
 * the same bytes and more; or -EPROTO with `request->refusal` set. `request` need not be kept between calls.
 */
int http1_head_parse(struct http1_head_scan *scan, char *input, size_t length, size_t max_length,
                     struct http_request *request);
