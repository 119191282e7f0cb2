/* The effective settings. They are read once, at start-up, and are constant from then on. */
#pragma once

#include "base/log.h"

#include <stdbool.h>
#include <stdint.h>

/* The value of a number whose default depends on PHP's own settings. */
#define CONFIG_UNSET UINT64_MAX

enum access_log {
    ACCESS_LOG_OFF,
    ACCESS_LOG_ERROR,
    ACCESS_LOG_ALL,
};

enum tls_version {
    TLS_VERSION_1_2,
    TLS_VERSION_1_3,
};

#define CONFIG_MIME_TYPES "/etc/mime.types"

/* In order of preference. */
enum coding {
    CODING_ZSTD,
    CODING_BROTLI,
    CODING_GZIP,
    CODING_COUNT,
    CODING_NONE = CODING_COUNT,
};

enum frame_options {
    FRAME_OPTIONS_OFF,
    FRAME_OPTIONS_SAMEORIGIN,
    FRAME_OPTIONS_DENY,
};

enum proxy_header {
    PROXY_HEADER_X_FORWARDED_FOR,
    PROXY_HEADER_FORWARDED,
};

/* The categories of RUNTIME_HOOKS, in the order of their names. */
enum runtime_hook {
    HOOK_SLEEP = 1,
    HOOK_STREAMS = 2,
    HOOK_NET = 4,
    HOOK_CURL = 8,
};

#define RUNTIME_HOOK_NAMES "sleep", "streams", "net", "curl", NULL

/* The settings that workers act on. Holds no pointer, so that it can be sent to an engine. */
struct worker_config {
    uint64_t max_memory_mib; /* CONFIG_UNSET: 80% of memory_limit. 0: never */
    uint64_t max_requests;   /* 0: never */
    uint64_t max_concurrency;
    uint64_t async_workers; /* 0: no pool */
    uint64_t async_queue_capacity;
    uint64_t async_max_fibers;
    uint64_t async_max_payload_bytes;
    uint32_t runtime_hooks; /* of enum runtime_hook */
    bool superglobals_enabled;
    char keep[1024]; /* WORKER_KEEP: names without spaces, separated by commas. The engine checks them */
};

/* How many tasks may be queued and running together. */
static inline uint64_t config_task_limit(const struct worker_config *config)
{
    return config->async_workers * config->async_max_fibers;
}

/* Where an application was looked for, because no script and no root was named. */
enum application_search {
    SEARCH_NONE,
    SEARCH_WORKING_DIRECTORY,
    SEARCH_NAMED_FOLDER,
};

/* Texts are NULL when unset. Paths are absolute, with symbolic links left in: each generation resolves them anew. */
struct config {
    bool worker_mode;
    const char *entry_file;
    const char *document_root;     /* without a root, the folder of the entry file */
    bool entry_only;               /* there is no root, so no file may be served */
    const char *working_directory; /* where yoke was started, as the shell spelled it; or the application's folder */
    enum application_search search;
    const struct framework *framework; /* of the application that was found, or NULL */

    const char *listen_addr;
    bool listen_addr_is_default;
    uint64_t gateway_threads;
    uint64_t max_connections;
    uint64_t max_header_bytes;     /* at most 65536 */
    uint64_t max_body_size;        /* CONFIG_UNSET: post_max_size or 100 MiB, whichever is larger */
    uint64_t body_spool_max_bytes; /* CONFIG_UNSET: follows from the size of a body */
    uint64_t header_timeout_seconds;
    uint64_t body_timeout_seconds;
    uint64_t keepalive_timeout_seconds;
    uint64_t send_timeout_seconds;
    uint64_t response_buffer_bytes;
    uint64_t response_spool_max_bytes;
    const char *temporary_directory;

    const char *tls_cert;
    const char *tls_key;
    enum tls_version tls_min_version;
    uint64_t tls_handshake_timeout_seconds;
    const char *tls_redirect_addr;
    uint64_t h2_max_concurrent_streams;
    uint64_t h2_max_pending_reset;
    uint64_t h2_max_header_list_bytes;
    uint64_t h2_keepalive_interval_seconds; /* 0: never */
    uint64_t h2_keepalive_timeout_seconds;

    uint64_t max_header_count;
    enum frame_options frame_options;
    const char *trusted_proxies;
    enum proxy_header proxy_header;
    const char *symlink_allow_paths;
    uint64_t static_max_age; /* in seconds */
    const char *compression_encodings;
    uint64_t compression_levels[CODING_COUNT]; /* 0 for one that is not offered */

    uint64_t queue_capacity;
    uint64_t queue_wait_timeout_ms; /* 0: refuse when no worker can take the request */

    uint64_t workers_min;
    uint64_t workers_max;
    bool workers_are_default;
    uint64_t workers_min_if_dynamic; /* for an application that prefers that; workers_min if the size was given */
    uint64_t workers_idle_seconds;
    uint64_t worker_boot_timeout_seconds;
    uint64_t worker_drain_seconds;
    uint64_t worker_stuck_seconds;
    uint64_t worker_kill_grace_seconds; /* 0: never */
    uint64_t drain_delay_seconds;
    uint64_t drain_timeout_seconds;
    struct worker_config worker;
    const char *async_bootstrap;
    bool watch;

    const char *engine;
    const char *php_ini;
    const char *php_defines; /* lines in php.ini's syntax, one for each -d */
    const char *fpm;
    const char *user;

    enum log_level log_level;
    enum log_format log_format;
    enum access_log access_log;
    const char *internal_addr;
    const char *internal_allow_ips;
    const char *control_socket;
};
