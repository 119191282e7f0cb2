/* The least an HTTP server can cost: one epoll loop that answers every read with the same bytes.
 * It parses nothing, so it suits only clients that send one small request and wait for the answer.
 * Usage: floor PORT BODY */
#define _GNU_SOURCE

#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 256,
    REQUEST_MAX = 4096
};

static void floor_watch(int poller, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) < 0)
        err(EXIT_FAILURE, "epoll_ctl");
}

static int floor_listen(uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        err(EXIT_FAILURE, "listen on port %u", port);
    return fd;
}

static void floor_answer(int fd, const char *reply, size_t length)
{
    char request[REQUEST_MAX];
    if (recv(fd, request, sizeof request, 0) <= 0 || send(fd, reply, length, MSG_NOSIGNAL) != (ssize_t)length)
        close(fd);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: floor PORT BODY");

    char *reply;
    int length = asprintf(&reply, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n%s",
                          "text/plain; charset=utf-8", strlen(argv[2]), argv[2]);
    int poller = epoll_create1(0);
    if (length < 0 || poller < 0)
        err(EXIT_FAILURE, "start");
    int listener = floor_listen((uint16_t)strtoul(argv[1], NULL, 10));
    floor_watch(poller, listener);

    for (;;) {
        struct epoll_event events[EVENT_BATCH];
        int count = epoll_wait(poller, events, EVENT_BATCH, -1);
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd != listener) {
                floor_answer(events[i].data.fd, reply, (size_t)length);
                continue;
            }
            int client = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
            if (client >= 0)
                floor_watch(poller, client);
        }
    }
}
