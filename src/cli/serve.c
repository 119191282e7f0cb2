#include "cli/serve.h"

#include "base/log_writer.h"
#include "base/memory.h"
#include "cli/admin_socket.h"
#include "cli/engine_file.h"
#include "cli/fpm.h"
#include "cli/notify.h"
#include "cli/privileges.h"
#include "cli/server.h"
#include "config/application.h"
#include "config/check.h"
#include "config/cpus.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* Its socket, and a file each for a large body and a large response. */
#define DESCRIPTORS_PER_CONNECTION 3
#define SPARE_DESCRIPTORS 1024
/* As nginx does: the folder decides who may connect. */
#define OPEN_SOCKET_MODE 0666

static void log_to_stdout(struct span line)
{
    log_writer_push(STDOUT_FILENO, line);
}

/* No higher than needed, because PHP's children inherit it and some programs close every possible descriptor. */
static void raise_descriptor_limit(const struct config *config)
{
    rlim_t wanted =
        config->max_connections * DESCRIPTORS_PER_CONNECTION + supervisor_seats_needed(config) + SPARE_DESCRIPTORS;
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(wanted, limit.rlim_max));
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur <= config->max_connections)
        log_info("The hard limit on open files (ulimit -Hn) allows fewer connections than MAX_CONNECTIONS",
                 LOG_NUMBER("open_files", limit.rlim_cur), LOG_NUMBER("max_connections", config->max_connections));
}

static int listen_on(struct listener *listener, const char *name, const char *text, const char *default_host,
                     struct notes *faults)
{
    struct address address;
    int error = address_parse(&address, text, default_host);
    if (error)
        notes_add(faults, "%s is \"%s\", whose host is unknown: give an IP address", name, text);
    return error ? error : listener_open_setting(listener, name, &address, OPEN_SOCKET_MODE, faults);
}

static int open_listeners(struct server *server, struct config_report *report)
{
    const struct config *config = server->config;
    int error = listen_on(&server->public_listener, "LISTEN_ADDR (--listen)", config->listen_addr, ADDRESS_PUBLIC_HOST,
                          &report->faults);
    if (!error && config->tls_redirect_addr)
        error = listen_on(&server->redirect_listener, "TLS_REDIRECT_ADDR", config->tls_redirect_addr,
                          ADDRESS_PUBLIC_HOST, &report->faults);
    if (!error && config->internal_addr)
        error = listen_on(&server->internal_listener, "INTERNAL_ADDR", config->internal_addr, ADDRESS_INTERNAL_HOST,
                          &report->faults);
    if (!error)
        error = admin_socket_open(&server->admin_listener, config, &server->public_listener.address, report);
    return error;
}

/* Paths are checked as the user that PHP will be. Returns the engine. */
static int settle_in(const struct config *config, struct config_report *report)
{
    int engine = engine_file_open(config->engine, &report->faults);
    if (privileges_drop(config->user, &report->faults) == 0)
        config_check_paths(config, report);
    return engine;
}

static int refuse(const char *message, const struct notes *faults)
{
    char *error = notes_join(faults, ". ");
    log_error(message, LOG_TEXT("error", error));
    free(error);
    return EXIT_FAILURE;
}

static void log_application(const struct config *config)
{
    char *message = memory_format("Found a %s application", config->framework->name);
    log_info(message, LOG_TEXT("path", config->working_directory), LOG_TEXT("entry_file", config->entry_file),
             LOG_TEXT("mode", config->worker_mode ? "worker" : "classic"));
    free(message);
}

static void log_beginning(const struct server *server, const struct notes *advice)
{
    if (server->config->framework)
        log_application(server->config);
    for (size_t i = 0; i < advice->count; i++)
        log_warn(advice->items[i]);
    struct cpus cpus = cpus_count();
    log_info("CPU count for default sizing", LOG_NUMBER("cpus", cpus.usable), LOG_TEXT("cpu_source", cpus.source),
             LOG_NUMBER("host_cpus", cpus.host), LOG_NUMBER("php_workers", server->config->workers_min),
             LOG_NUMBER("tokio_workers", server->config->gateway_threads));
    certificate_log(&server->certificate);
    if (server->admin_listener.socket >= 0)
        log_info("Control socket ready", LOG_TEXT("path", server->admin_listener.address.local.sun_path));
}

static int prepare_and_run(struct server *server, struct config_report *report)
{
    config_check_serving(server->config, report);
    certificate_open(&server->certificate, server->config, &report->faults);
    if (report->faults.count > 0)
        return refuse("config error", &report->faults);
    raise_descriptor_limit(server->config);
    if (open_listeners(server, report) < 0)
        return refuse("Start-up failed", &report->faults);
    server->engine = settle_in(server->config, report);
    if (report->faults.count > 0)
        return refuse("config error", &report->faults);
    certificate_check_secrecy(&server->certificate, &report->advice);
    log_beginning(server, &report->advice);
    return server_run(server);
}

int serve(const struct config *config, struct config_report *report)
{
    /* The server takes these once it can act on them. */
    sigset_t postponed;
    sigemptyset(&postponed);
    sigaddset(&postponed, SIGTERM);
    sigaddset(&postponed, SIGINT);
    sigaddset(&postponed, SIGQUIT);
    sigaddset(&postponed, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &postponed, NULL);
    signal(SIGPIPE, SIG_IGN);
    notify_open();

    int error = log_writer_start();
    if (error) {
        log_error("Cannot start a thread for the log", LOG_TEXT("error", strerror(-error)));
        return EXIT_FAILURE;
    }
    log_configure(config->log_level, config->log_format, log_to_stdout);

    static struct server server = {
        .redirect_listener.socket = -1, .internal_listener.socket = -1, .admin_listener.socket = -1};
    server.config = config;
    int exit_code = prepare_and_run(&server, report);
    certificate_close(&server.certificate);
    listener_unlink(&server.public_listener);
    listener_unlink(&server.redirect_listener);
    listener_unlink(&server.internal_listener);
    listener_unlink(&server.admin_listener);
    log_writer_stop();
    return exit_code;
}

int serve_check(const struct config *config, struct config_report *report)
{
    config_check_serving(config, report);
    struct certificate certificate;
    certificate_open(&certificate, config, &report->faults);
    int engine = settle_in(config, report);
    certificate_check_secrecy(&certificate, &report->advice);
    certificate_close(&certificate);

    puts(report->faults.count > 0 ? "config: INVALID" : "config: OK");
    for (size_t i = 0; i < report->faults.count; i++)
        printf("  - %s\n", report->faults.items[i]);
    for (size_t i = 0; i < report->advice.count; i++)
        printf("  ! %s\n", report->advice.items[i]);
    if (engine >= 0) {
        /* After a fault the user may not be PHP's, and php.ini not the one that was meant. */
        if (report->faults.count == 0)
            fpm_compare(stdout, config, engine);
        close(engine);
    }
    return report->faults.count > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
