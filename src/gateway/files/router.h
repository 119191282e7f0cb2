/* Decides what answers a request's target: PHP, a file, or neither. Each event loop has one. */
#pragma once

#include "gateway/files/cache.h"
#include "gateway/files/site.h"

#define ROUTER_MAX_TARGET_BYTES 65536

enum routing {
    ROUTING_WORKER,
    ROUTING_FRAMEWORK,
    ROUTING_SPA,
    ROUTING_TRADITIONAL,
};

enum route_kind {
    ROUTE_PHP,
    ROUTE_FILE,
    ROUTE_FOLDER, /* it has an index, but the target lacks the final slash */
    ROUTE_NONE,
};

/* Lasts until the router's next call. */
struct route {
    enum route_kind kind;
    uint16_t status;         /* why there is none */
    struct file *file;       /* a plain one */
    struct span script_name; /* empty for the entry file */
    struct span path_info;
    bool is_fallback; /* it stands in for a path where there is nothing */
};

struct router {
    struct site *site;
    uint64_t site_version;
    enum routing routing;
    uint64_t now_ms;
    struct file_cache files;
    char path[ROUTER_MAX_TARGET_BYTES + 2 * sizeof("/index.html")];
};

/* `router` must be all zeros. */
void router_init(struct router *router, struct site *site, struct gateway_stats *stats);
void router_free(struct router *router);

struct route router_find(struct router *router, struct span target, uint64_t now_ms);
