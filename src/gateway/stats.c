#include "gateway/stats.h"

const char *const stats_method_names[STATS_METHOD_COUNT] = {
    [STATS_GET] = "GET",     [STATS_POST] = "POST",   [STATS_PUT] = "PUT",         [STATS_DELETE] = "DELETE",
    [STATS_PATCH] = "PATCH", [STATS_HEAD] = "HEAD",   [STATS_OPTIONS] = "OPTIONS", [STATS_CONNECT] = "CONNECT",
    [STATS_QUERY] = "QUERY", [STATS_OTHER] = "OTHER",
};

const char *const stats_cancellation_names[STATS_CANCELLATION_COUNT] = {
    [STATS_CLIENT_ABORT] = "client_abort",
    [STATS_TIMEOUT] = "timeout",
    [STATS_SHUTDOWN] = "shutdown",
};

const char *const stats_refusal_names[STATS_REFUSAL_COUNT] = {
    [STATS_QUEUE_FULL] = "queue_full",
    [STATS_WAIT_TIMEOUT] = "wait_timeout",
    [STATS_SHUTTING_DOWN] = "shutting_down",
    [STATS_POOL_UNAVAILABLE] = "pool_unavailable",
};

const struct histogram_scale stats_duration_scale = {
    12, {100, 500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 500000, 1000000}};
