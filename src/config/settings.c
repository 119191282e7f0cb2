#include "config/settings.h"

#define KIB UINT64_C(1024)
#define GIB (KIB * KIB * KIB)
#define TIB (KIB * GIB)
#define DAY_SECONDS UINT64_C(86400)

#define STORED(how, field) .kind = (how), .offset = offsetof(struct config, field)
#define SWITCH(field) STORED(SETTING_SWITCH, field)
#define NUMBER(field) STORED(SETTING_NUMBER, field)
#define COUNT(field) NUMBER(field), .most = 1000000
#define SECONDS(field) NUMBER(field), .most = DAY_SECONDS
#define SIZE(field) STORED(SETTING_SIZE, field)
#define WORD(field) STORED(SETTING_WORD, field)
#define WORDS(field) STORED(SETTING_WORDS, field)
#define POOL(field) STORED(SETTING_POOL, field), .most = SETTINGS_MAX_WORKERS
#define NAMES(field) STORED(SETTING_NAMES, field), .most = sizeof(((struct config *)0)->field)
#define TEXT(field) STORED(SETTING_TEXT, field)
#define PATH(field) STORED(SETTING_PATH, field)
#define ADDRESS(field) STORED(SETTING_ADDRESS, field)
#define NETWORKS(field) STORED(SETTING_NETWORKS, field)
#define INI(field) STORED(SETTING_INI, field)

static const char *const tls_versions[] = {"1.2", "1.3", NULL};
static const char *const log_levels[] = {"trace", "debug", "info", "warn", "error", NULL};
static const char *const log_formats[] = {"json", "text", "auto", NULL};
static const char *const frame_options[] = {"off", "SAMEORIGIN", "DENY", NULL};
static const char *const proxy_headers[] = {"X-Forwarded-For", "Forwarded", NULL};
static const char *const runtime_hooks[] = {RUNTIME_HOOK_NAMES};
static const char *const access_logs[] = {"off", "error", "all", NULL};

/* clang-format off */
const struct setting settings[] = {
    {.section = "Application", .variable = "WORKER_MODE_ENABLED", .flag = "--worker-mode",
     SWITCH(worker_mode), .preset = "false",
     .help = "Boot the entry file once in each worker, which then serves many requests. When off, each request "
             "runs its script anew, as under PHP-FPM. A script on the command line turns it on."},
    {.variable = "ENTRY_FILE", .flag = "--entry", .placeholder = "FILE",
     TEXT(entry_file),
     .help = "The `.php` script that calls `oxphp_worker()`: absolute, or relative to the document root. With "
             "worker mode off it is optional, and chooses the routing."},
    {.variable = "DOCUMENT_ROOT", .flag = "--root", .placeholder = "DIR",
     TEXT(document_root), .preset = "/var/www/html/public",
     .help = "The application's public folder, or `false` for none. With a script on the command line, the default"
             " is `public` beside it, or none if there is no such folder."},
    {.variable = "SUPERGLOBALS_ENABLED", .flag = "--superglobals",
     SWITCH(worker.superglobals_enabled), .preset = "true",
     .help = "When off, `$_GET` is empty and `$_SERVER` has little but the request's time."},
    {.variable = "WORKER_KEEP", .flag = "--worker-keep",
     NAMES(worker.keep),
     .help = "Kinds of state and ini names that stay with the worker instead of ending with the request, such as "
             "`timezone,locale,encoding`."},
    {.variable = "YOKE_WATCH", .flag = "--watch",
     SWITCH(watch), .preset = "false",
     .help = "For development: reload when a file changes, and show boot errors to clients."},

    {.section = "PHP", .variable = "PHP_ENGINE", .flag = "--engine", .placeholder = "FILE",
     PATH(engine), .default_note = "the one beside `yoke`",
     .help = "The `yoke-engine` to run, which decides the PHP installation."},
    {.variable = "YOKE_PHP_INI", .flag = "--php-ini",
     PATH(php_ini), .default_note = "PHP's own choice",
     .help = "The php.ini to load, or a folder that has one."},
    {.flag = "-d",
     INI(php_defines), .is_private = true,
     .help = "Set one ini value, as with `php -d`. Can be repeated."},
    {.variable = "YOKE_FPM", .flag = "--fpm", .placeholder = "FILE",
     PATH(fpm), .default_note = "the installed one, by preference of the engine's version", .is_private = true,
     .help = "The `php-fpm` program with which `yoke config --check` compares the engine's PHP."},
    {.variable = "YOKE_USER", .flag = "--user", .placeholder = "USER[:GROUP]",
     TEXT(user), .default_note = "`www-data`, if started as root",
     .help = "Whom to run as once the ports are bound: `USER` or `USER:GROUP`, by name or number. Only root "
             "can choose; `root` stays root."},
    {.variable = "TMPDIR", .flag = "--tmpdir", .placeholder = "DIR",
     PATH(temporary_directory), .preset = "/tmp",
     .help = "Where large request bodies and responses wait, in unlinked files."},

    {.section = "Workers", .variable = "PHP_WORKERS", .flag = "--workers",
     POOL(workers_min), .default_note = "twice the CPUs",
     .help = "A fixed pool, or one that grows while requests wait. `0` is the default; a MIN of `0` is a quarter "
             "of the CPUs, and a MAX of `0` twice the CPUs."},
    {.variable = "PHP_WORKERS_IDLE_SECONDS", .flag = "--workers-idle-seconds",
     SECONDS(workers_idle_seconds), .preset = "30",
     .help = "How long a worker above MIN may be idle before it leaves."},
    {.variable = "WORKER_MAX_CONCURRENCY", .flag = "--worker-max-concurrency",
     COUNT(worker.max_concurrency), .preset = "1024", .least = 1,
     .help = "Requests that one worker may have in flight. At `1` they never overlap."},
    {.variable = "RUNTIME_HOOKS", .flag = "--runtime-hooks",
     WORDS(worker.runtime_hooks), .preset = "false", .words = runtime_hooks,
     .help = "Which ordinary blocking calls park their request, so that the worker serves others meanwhile. `net` "
             "needs `streams`."},
    {.variable = "WORKER_MAX_MEMORY_MIB", .flag = "--worker-max-memory-mib",
     COUNT(worker.max_memory_mib), .default_note = "80% of `memory_limit`",
     .help = "Recycle a worker whose PHP heap is above this many MiB after a request. `0` means never."},
    {.variable = "WORKER_MAX_REQUESTS", .flag = "--worker-max-requests",
     NUMBER(worker.max_requests), .preset = "0", .most = UINT32_MAX,
     .help = "Recycle a worker after about this many requests. `0` means never."},
    {.variable = "WORKER_BOOT_TIMEOUT_SECONDS", .flag = "--worker-boot-timeout-seconds",
     SECONDS(worker_boot_timeout_seconds), .preset = "60", .least = 1,
     .help = "How long the entry file may take to enter its loop."},
    {.variable = "WORKER_DRAIN_SECONDS", .flag = "--worker-drain-seconds",
     SECONDS(worker_drain_seconds), .preset = "25",
     .help = "How long a recycled worker's parked requests may go on before they get 503."},
    {.variable = "WORKER_STUCK_SECONDS", .flag = "--worker-stuck-seconds",
     SECONDS(worker_stuck_seconds), .preset = "60", .least = 1,
     .help = "The age at which a request is counted as stuck."},
    {.variable = "WORKER_KILL_GRACE_SECONDS", .flag = "--worker-kill-grace-seconds",
     SECONDS(worker_kill_grace_seconds), .preset = "10",
     .help = "How long a request may ignore `max_execution_time` before it gets 504 and its worker is killed. `0` "
             "means never."},
    {.variable = "QUEUE_CAPACITY", .flag = "--queue-capacity",
     COUNT(queue_capacity), .default_note = "128 for each worker, and at least 1024", .zero_is_default = true,
     .help = "Requests that may wait for a worker. Any more get 503."},
    {.variable = "QUEUE_WAIT_TIMEOUT_MS", .flag = "--queue-wait-timeout-ms",
     NUMBER(queue_wait_timeout_ms), .preset = "10000", .most = DAY_SECONDS * 1000,
     .help = "How long a request may wait for a worker before it gets 503. At `0` it gets 503 unless a worker can "
             "take it."},
    {.variable = "DRAIN_DELAY_SECONDS", .flag = "--drain-delay-seconds",
     SECONDS(drain_delay_seconds), .preset = "0",
     .help = "How long to go on serving at shutdown while readiness fails, so that a load balancer turns away "
             "before the listener closes."},
    {.variable = "DRAIN_TIMEOUT_SECONDS", .flag = "--drain-timeout-seconds",
     SECONDS(drain_timeout_seconds), .preset = "25",
     .help = "How long queued and running requests may go on at shutdown."},

    {.section = "Tasks", .variable = "ASYNC_WORKERS", .flag = "--async-workers",
     NUMBER(worker.async_workers), .default_note = "one for each CPU", .most = SETTINGS_MAX_TASK_WORKERS,
     .help = "Workers that run `oxphp_async()` tasks. They start with the first task. `0` turns the pool off."},
    {.variable = "ASYNC_BOOTSTRAP", .flag = "--async-bootstrap", .placeholder = "FILE",
     PATH(async_bootstrap),
     .help = "A PHP file that each task worker runs once, such as `vendor/autoload.php`. With it, tasks can use the "
             "application's classes, and objects can be sent."},
    {.variable = "ASYNC_QUEUE_CAPACITY", .flag = "--async-queue-capacity",
     COUNT(worker.async_queue_capacity), .default_note = "64 for each task worker", .zero_is_default = true,
     .help = "Tasks that may wait for a task worker. Past it, `oxphp_async()` throws."},
    {.variable = "ASYNC_MAX_FIBERS", .flag = "--async-max-fibers",
     COUNT(worker.async_max_fibers), .preset = "256", .zero_is_default = true,
     .help = "Tasks that one task worker may have in flight. Queued and running tasks together are held to this many "
             "for each task worker."},
    {.variable = "ASYNC_MAX_PAYLOAD_BYTES", .flag = "--async-max-payload-bytes",
     SIZE(worker.async_max_payload_bytes), .preset = "64M", .least = 64 * KIB, .most = GIB,
     .help = "The size of one task's code and values together, and of its result."},

    {.section = "HTTP", .variable = "LISTEN_ADDR", .flag = "--listen",
     ADDRESS(listen_addr), .preset = "0.0.0.0:80",
     .help = "Where to serve. `:PORT` is every IPv4 address, and `[::]:PORT` every address. Port `0` picks a free "
             "port, which the log names."},
    {.variable = "TOKIO_WORKERS", .flag = "--gateway-threads",
     NUMBER(gateway_threads),
     .default_note = "half the CPUs",
     .most = SETTINGS_MAX_GATEWAY_THREADS,
     .zero_is_default = true,
     .help = "Threads that read and write client connections."},
    {.variable = "MAX_CONNECTIONS", .flag = "--max-connections",
     COUNT(max_connections), .preset = "10000", .least = 1,
     .help = "Open client connections. Further clients wait to be accepted."},
    {.variable = "MAX_HEADER_BYTES", .flag = "--max-header-bytes",
     SIZE(max_header_bytes), .preset = "64K", .least = KIB, .most = 64 * KIB,
     .help = "The size of a request's first line and headers."},
    {.variable = "MAX_HEADER_COUNT", .flag = "--max-header-count",
     NUMBER(max_header_count), .preset = "1000", .least = 1, .most = 1000,
     .help = "How many headers a request may have. One with more gets 431."},
    {.variable = "MAX_BODY_SIZE", .flag = "--max-body-size",
     SIZE(max_body_size), .default_note = "`post_max_size` or 100M, whichever is larger", .least = 1, .most = TIB,
     .help = "The size of a request's body. A larger one gets 413."},
    {.variable = "BODY_SPOOL_MAX_BYTES", .flag = "--body-spool-max-bytes",
     SIZE(body_spool_max_bytes), .default_note = "4G or 16 times `MAX_BODY_SIZE`, whichever is larger", .least = 64 * KIB,
     .most = TIB, .help = "The size of all the request bodies that wait in temporary files. Past it, a large body gets 503."},
    {.variable = "HEADER_TIMEOUT_SECONDS", .flag = "--header-timeout-seconds",
     SECONDS(header_timeout_seconds), .preset = "5", .least = 1,
     .help = "How long a client may take over a request's first line and headers."},
    {.variable = "BODY_TIMEOUT_SECONDS", .flag = "--body-timeout-seconds",
     SECONDS(body_timeout_seconds), .preset = "60", .least = 1,
     .help = "How long a client may be silent in the middle of a body."},
    {.variable = "KEEPALIVE_TIMEOUT_SECONDS", .flag = "--keepalive-timeout-seconds",
     SECONDS(keepalive_timeout_seconds), .preset = "75", .least = 1,
     .help = "How long a connection may be idle between requests."},
    {.variable = "SEND_TIMEOUT_SECONDS", .flag = "--send-timeout-seconds",
     SECONDS(send_timeout_seconds), .preset = "60", .least = 1,
     .help = "How long a client may read nothing of its response."},
    {.variable = "RESPONSE_BUFFER_BYTES", .flag = "--response-buffer-bytes",
     SIZE(response_buffer_bytes), .preset = "1M", .most = GIB, .zero_is_default = true,
     .help = "How much of one response waits in memory for a slow client. The rest goes to a temporary file."},
    {.variable = "RESPONSE_SPOOL_MAX_BYTES", .flag = "--response-spool-max-bytes",
     SIZE(response_spool_max_bytes), .preset = "1G", .most = TIB, .zero_is_default = true,
     .help = "The size of all those files together. Past it, PHP waits for the client."},

    {.section = "TLS and HTTP/2", .variable = "TLS_CERT", .flag = "--tls-cert", .placeholder = "FILE",
     PATH(tls_cert), .is_private = true,
     .help = "The certificate and then its chain, in PEM. With it, `LISTEN_ADDR` speaks only TLS. A reload reads it "
             "again."},
    {.variable = "TLS_KEY", .flag = "--tls-key", .placeholder = "FILE",
     PATH(tls_key), .is_private = true,
     .help = "Its private key, in PEM. If Yoke is started as root, only root need be able to read it."},
    {.variable = "TLS_MIN_VERSION", .flag = "--tls-min-version",
     WORD(tls_min_version), .preset = "1.2", .words = tls_versions,
     .help = "The oldest version of TLS that a client may use."},
    {.variable = "TLS_HANDSHAKE_TIMEOUT_SECONDS", .flag = "--tls-handshake-timeout-seconds",
     SECONDS(tls_handshake_timeout_seconds), .preset = "10", .least = 1,
     .help = "How long a client may take over the whole handshake."},
    {.variable = "TLS_REDIRECT_ADDR", .flag = "--tls-redirect-addr",
     ADDRESS(tls_redirect_addr),
     .help = "A second, plain listener, usually `:80`. It serves ACME tokens and redirects all else to HTTPS."},
    {.variable = "H2_MAX_CONCURRENT_STREAMS", .flag = "--h2-max-concurrent-streams",
     NUMBER(h2_max_concurrent_streams), .preset = "128", .least = 1, .most = 10000,
     .help = "Requests that one HTTP/2 connection may have open."},
    {.variable = "H2_MAX_PENDING_RESET", .flag = "--h2-max-pending-reset",
     NUMBER(h2_max_pending_reset), .preset = "256", .least = 1, .most = 1000,
     .help = "Requests that a client may cancel in a burst before its connection is closed."},
    {.variable = "H2_MAX_HEADER_LIST_BYTES", .flag = "--h2-max-header-list-bytes",
     SIZE(h2_max_header_list_bytes), .default_note = "`MAX_HEADER_BYTES`", .most = 64 * KIB, .zero_is_default = true,
     .help = "The size of a request's headers once decoded, with 32 bytes added for each."},
    {.variable = "H2_KEEPALIVE_INTERVAL_SECS", .flag = "--h2-keepalive-interval-secs",
     SECONDS(h2_keepalive_interval_seconds), .preset = "20",
     .help = "How long a client with open requests may be silent before it gets a PING. `0` means never."},
    {.variable = "H2_KEEPALIVE_TIMEOUT_SECS", .flag = "--h2-keepalive-timeout-secs",
     SECONDS(h2_keepalive_timeout_seconds), .preset = "10", .least = 1,
     .help = "How long it may take to answer that PING."},

    {.section = "Static files and compression", .variable = "STATIC_MAX_AGE", .flag = "--static-max-age", .placeholder = "TIME",
     STORED(SETTING_DURATION, static_max_age), .preset = "off", .most = 3650 * DAY_SECONDS,
     .help = "How long browsers may use a static file, other than HTML, without asking whether it has changed."},
    {.variable = "SYMLINK_ALLOW_PATHS", .flag = "--symlink-allow-paths", .placeholder = "PATHS",
     TEXT(symlink_allow_paths),
     .help = "Files and folders outside the document root that links in it may lead to, separated by commas: "
             "absolute, or relative to the root."},
    {.variable = "COMPRESSION_ENCODINGS", .flag = "--compression-encodings", .placeholder = "LIST",
     STORED(SETTING_CODINGS, compression_encodings), .preset = "br,zstd,gzip",
     .help = "What static files and whole PHP responses may be compressed with."},
    {.variable = "COMPRESSION_BROTLI_LEVEL", .flag = "--compression-brotli-level",
     NUMBER(compression_levels[CODING_BROTLI]), .preset = "5", .most = 11,
     .help = "Higher is smaller and slower. `0` turns brotli off."},
    {.variable = "COMPRESSION_ZSTD_LEVEL", .flag = "--compression-zstd-level",
     NUMBER(compression_levels[CODING_ZSTD]), .preset = "6", .most = 19,
     .help = "The same for zstd."},
    {.variable = "COMPRESSION_GZIP_LEVEL", .flag = "--compression-gzip-level",
     NUMBER(compression_levels[CODING_GZIP]), .preset = "6", .most = 9,
     .help = "The same for gzip."},

    {.section = "Proxies and framing", .variable = "TRUSTED_PROXIES", .flag = "--trusted-proxies", .placeholder = "LIST",
     STORED(SETTING_PROXIES, trusted_proxies), .is_private = true,
     .help = "The peers whose word counts for a client's address, scheme and host."},
    {.variable = "TRUSTED_PROXY_HEADER", .flag = "--trusted-proxy-header",
     WORD(proxy_header), .preset = "X-Forwarded-For", .words = proxy_headers,
     .help = "The header that those proxies write. The other is ignored, since it could be a client's."},
    {.variable = "FRAME_OPTIONS", .flag = "--frame-options",
     WORD(frame_options), .preset = "SAMEORIGIN", .words = frame_options,
     .help = "Which pages may show a response in a frame, unless the script says so itself."},

    {.section = "Logs and monitoring", .variable = "LOG_LEVEL", .flag = "--log-level",
     WORD(log_level), .preset = "info", .words = log_levels,
     .help = "The lowest level that is logged. The access log does not depend on it. A level of PSR-3, such as "
             "`warning`, stands for the nearest of Yoke's."},
    {.variable = "LOG_FORMAT", .flag = "--log-format",
     WORD(log_format), .preset = "auto", .words = log_formats,
     .help = "The form of log lines. `auto` is text on a terminal and JSON elsewhere."},
    {.variable = "ACCESS_LOG", .flag = "--access-log",
     WORD(access_log), .preset = "off", .words = access_logs,
     .help = "Which requests are logged. `error` means those with a status of 400 or above."},
    {.variable = "INTERNAL_ADDR", .flag = "--internal-addr",
     ADDRESS(internal_addr), .is_private = true,
     .help = "Where to answer health checks, `/metrics` and `/config`. `:PORT` is 127.0.0.1."},
    {.variable = "INTERNAL_ALLOW_IPS", .flag = "--internal-allow-ips",
     NETWORKS(internal_allow_ips), .default_note = "everyone", .is_private = true,
     .help = "Who may read `/metrics` and `/config`. Loopback must be listed too."},
    {.variable = "CONTROL_SOCKET", .flag = "--control-socket",
     PATH(control_socket),
     .default_note = "`ADDRESS.sock` in `/run/yoke` for root, and in `/tmp/yoke-UID` for others",
     .is_private = true,
     .help = "The Unix socket for `yoke status` and `yoke reload`."},
};
/* clang-format on */

const size_t settings_count = ARRAY_LENGTH(settings);
_Static_assert(ARRAY_LENGTH(settings) <= SETTINGS_MAX_ROWS, "raise SETTINGS_MAX_ROWS");
