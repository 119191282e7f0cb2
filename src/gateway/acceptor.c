#include "gateway/acceptor.h"

#include "config/address.h"
#include "gateway/loop.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#define BATCH 64
#define RETRY_MS 10
#define WARNING_INTERVAL_MS 60000
/* Connections leave one in this many free descriptors to spool files, new workers and the internal listener. */
#define RESERVED_SHARE 8

static uint64_t connections_that_fit(int listener)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    int lowest_free = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    if (lowest_free < 0)
        return 1;
    close(lowest_free);
    uint64_t free_count = limit.rlim_cur - (uint64_t)lowest_free;
    return free_count - free_count / RESERVED_SHARE;
}

static int add_listener(struct acceptor *acceptor, int socket, struct tls *tls)
{
    struct acceptor_listener *listener = &acceptor->listeners[acceptor->listener_count++];
    *listener = (struct acceptor_listener){.poll.data = acceptor, .socket = socket, .tls = tls};
    /* Accepted sockets inherit it. A Unix socket has no such option, and no need of it. */
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return uv_poll_init(&acceptor->loop->uv, &listener->poll, socket);
}

static uint16_t port_of(int socket)
{
    struct address address;
    if (address_of_socket(&address, socket) < 0 || address.any.sa_family == AF_UNIX)
        return 0;
    return ntohs(address.any.sa_family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
}

int acceptor_init(struct acceptor *acceptor, struct loop *loop, struct gateway_listeners listeners)
{
    *acceptor = (struct acceptor){.loop = loop, .main_port = port_of(listeners.main), .retry_ms = UINT64_MAX};
    uint64_t wanted = loop->gateway->config->max_connections;
    uint64_t possible = connections_that_fit(listeners.main);
    acceptor->max_connections = wanted < possible ? wanted : possible;
    int error = add_listener(acceptor, listeners.main, listeners.tls);
    return error == 0 && listeners.redirecting >= 0 ? add_listener(acceptor, listeners.redirecting, NULL) : error;
}

/* NULL at the limit. */
static struct loop *choose_loop(const struct acceptor *acceptor)
{
    const struct gateway *gateway = acceptor->loop->gateway;
    struct loop *chosen = NULL;
    uint64_t fewest = UINT64_MAX;
    uint64_t total = 0;
    for (uint32_t i = 0; i < gateway->loop_count; i++) {
        uint64_t count = atomic_load(&gateway->loops[i]->connections);
        total += count;
        if (count < fewest) {
            fewest = count;
            chosen = gateway->loops[i];
        }
    }
    return total < acceptor->max_connections ? chosen : NULL;
}

static bool has_backlog(const struct acceptor_listener *listener)
{
    return poll(&(struct pollfd){.fd = listener->socket, .events = POLLIN}, 1, 0) > 0;
}

static void on_readable(uv_poll_t *poll, int status, int events);

static void watch(struct acceptor *acceptor)
{
    if (acceptor->has_warned)
        log_info("Accepting connections again");
    acceptor->has_warned = false;
    acceptor->state = ACCEPTOR_WATCHING;
    acceptor->retry_ms = UINT64_MAX;
    counter_set(&acceptor->loop->stats.accept_stalled, 0);
    for (size_t i = 0; i < acceptor->listener_count; i++)
        uv_poll_start(&acceptor->listeners[i].poll, UV_READABLE, on_readable);
}

static void stall(struct acceptor *acceptor, const char *cause)
{
    uint64_t now = uv_now(&acceptor->loop->uv);
    acceptor->retry_ms = now + RETRY_MS;
    if (acceptor->state == ACCEPTOR_STALLED)
        return;
    acceptor->state = ACCEPTOR_STALLED;
    for (size_t i = 0; i < acceptor->listener_count; i++)
        uv_poll_stop(&acceptor->listeners[i].poll);
    counter_set(&acceptor->loop->stats.accept_stalled, 1);
    if (now >= acceptor->next_warning_ms) {
        log_warn("New connections have to wait: accept loop parked", LOG_TEXT("cause", cause),
                 LOG_NUMBER("max_connections", acceptor->max_connections));
        acceptor->next_warning_ms = now + WARNING_INTERVAL_MS;
        acceptor->has_warned = true;
    }
}

/* Returns 0 if there may be more, -EAGAIN if nobody waits, or else why not, with -EUSERS for our own limit. */
static int accept_from(struct acceptor *acceptor, const struct acceptor_listener *listener)
{
    struct loop *chosen = choose_loop(acceptor);
    if (chosen == NULL)
        return has_backlog(listener) ? -EUSERS : -EAGAIN;
    int descriptor = accept4(listener->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (descriptor < 0) {
        int error = errno;
        if (error == ECONNABORTED)
            return 0;
        /* A lack of descriptors is reported even when nobody waits. */
        return error == EAGAIN || !has_backlog(listener) ? -EAGAIN : -error;
    }
    counter_add(&acceptor->loop->stats.accept_stalls, acceptor->state == ACCEPTOR_STALLED);
    loop_hand_over(acceptor->loop, chosen, descriptor, listener->tls);
    return 0;
}

/* Likewise. The listeners take turns, so that at the limit neither gets every place that comes free. */
static int accept_one(struct acceptor *acceptor)
{
    int error = -EAGAIN;
    for (size_t i = 0; i < acceptor->listener_count && error == -EAGAIN; i++) {
        size_t index = (acceptor->next_listener + i) % acceptor->listener_count;
        error = accept_from(acceptor, &acceptor->listeners[index]);
        if (error == 0)
            acceptor->next_listener = index + 1;
    }
    return error;
}

static const char *cause_of(const struct acceptor *acceptor, int error)
{
    if (error != -EUSERS)
        return strerror(-error);
    return acceptor->max_connections < acceptor->loop->gateway->config->max_connections
               ? "the limit on open files (ulimit -n) allows no more"
               : "MAX_CONNECTIONS is reached";
}

void acceptor_retry(struct acceptor *acceptor)
{
    int error = 0;
    if (acceptor->is_finishing) {
        /* The bound is for newcomers, who could otherwise keep the listener open for ever. */
        while (acceptor->accepted_while_finishing <= SOMAXCONN && (error = accept_one(acceptor)) == 0)
            acceptor->accepted_while_finishing++;
    } else {
        for (int i = 0; i < BATCH && error == 0; i++)
            error = accept_one(acceptor);
    }

    if (error < 0 && error != -EAGAIN)
        stall(acceptor, cause_of(acceptor, error));
    else if (acceptor->is_finishing)
        acceptor_close(acceptor);
    else if (acceptor->state == ACCEPTOR_STALLED)
        watch(acceptor);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct acceptor *acceptor = poll->data;
    if (status < 0)
        stall(acceptor, strerror(-status));
    else
        acceptor_retry(acceptor);
}

void acceptor_open(struct acceptor *acceptor)
{
    if (acceptor->state == ACCEPTOR_UNOPENED)
        watch(acceptor);
}

void acceptor_finish(struct acceptor *acceptor)
{
    if (acceptor->state == ACCEPTOR_UNOPENED)
        acceptor_close(acceptor);
    if (acceptor->state == ACCEPTOR_CLOSED || acceptor->is_finishing)
        return;
    acceptor->is_finishing = true;
    acceptor_retry(acceptor);
}

void acceptor_close(struct acceptor *acceptor)
{
    if (acceptor->state == ACCEPTOR_CLOSED)
        return;
    acceptor->state = ACCEPTOR_CLOSED;
    acceptor->retry_ms = UINT64_MAX;
    counter_set(&acceptor->loop->stats.accept_stalled, 0);
    for (size_t i = 0; i < acceptor->listener_count; i++) {
        uv_close((uv_handle_t *)&acceptor->listeners[i].poll, NULL);
        close(acceptor->listeners[i].socket);
    }
    atomic_store(&acceptor->loop->gateway->is_listener_closed, true);
    gateway_notify_loops(acceptor->loop->gateway);
}
