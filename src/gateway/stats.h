/* What the gateway counts. Each loop writes a copy of its own. It consists of counters only. */
#pragma once

#include "base/counter.h"

enum stats_method {
    STATS_GET,
    STATS_POST,
    STATS_PUT,
    STATS_DELETE,
    STATS_PATCH,
    STATS_HEAD,
    STATS_OPTIONS,
    STATS_CONNECT,
    STATS_QUERY,
    STATS_OTHER,
    STATS_METHOD_COUNT,
};

enum stats_cancellation {
    STATS_CLIENT_ABORT,
    STATS_TIMEOUT,
    STATS_SHUTDOWN,
    STATS_CANCELLATION_COUNT,
};

enum stats_refusal {
    STATS_QUEUE_FULL,
    STATS_WAIT_TIMEOUT,
    STATS_SHUTTING_DOWN,
    STATS_POOL_UNAVAILABLE,
    STATS_REFUSAL_COUNT,
};

struct gateway_stats {
    counter active_connections;
    counter pending_requests;
    counter accept_stalled;
    counter accept_stalls;
    counter requests;
    counter request_bytes;
    counter response_bytes;
    counter by_method[STATS_METHOD_COUNT];
    counter by_status_class[5]; /* 1xx to 5xx */
    counter cancelled[STATS_CANCELLATION_COUNT];
    counter refused[STATS_REFUSAL_COUNT];
    counter dropped;
    counter abandoned;
    counter static_cache_hits;
    counter static_cache_misses;
    counter compressed_responses;
    counter compression_bytes_saved;
    struct histogram duration;
};

/* Metric labels, by the enums above. */
extern const char *const stats_method_names[STATS_METHOD_COUNT];
extern const char *const stats_cancellation_names[STATS_CANCELLATION_COUNT];
extern const char *const stats_refusal_names[STATS_REFUSAL_COUNT];
extern const struct histogram_scale stats_duration_scale;
