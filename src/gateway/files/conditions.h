/* Conditional and range requests for a file (RFC 9110, sections 13 and 14). Pure functions. */
#pragma once

#include "http/message.h"

#include <time.h>

struct validators {
    struct span tag; /* with its quotes */
    bool is_weak;
    time_t modified;
};

struct range {
    uint64_t start;
    uint64_t length;
};

/* For a GET or HEAD: 200 to go on, 304 or 412. */
uint16_t conditions_check(const struct http_request *request, const struct validators *validators);

/* 206 and the range that is asked for; or 200 or 416, and the whole. */
uint16_t conditions_choose_range(const struct http_request *request, const struct validators *validators, uint64_t size,
                                 struct range *range);
