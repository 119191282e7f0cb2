#include "http/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_storage storage;
};

static void format_address(const union address *address, struct http_address *out)
{
    *out = (struct http_address){.text = "unix:"};
    if (address->any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &address->v4.sin_addr, out->text, sizeof(out->text));
        out->port = ntohs(address->v4.sin_port);
    } else if (address->any.sa_family == AF_INET6) {
        const struct in6_addr *host = &address->v6.sin6_addr;
        if (IN6_IS_ADDR_V4MAPPED(host))
            inet_ntop(AF_INET, &host->s6_addr32[3], out->text, sizeof(out->text));
        else
            inet_ntop(AF_INET6, host, out->text, sizeof(out->text));
        out->port = ntohs(address->v6.sin6_port);
    }
    out->length = (uint8_t)strlen(out->text);
}

int http_socket_open(struct http_socket *socket, uv_loop_t *loop, int descriptor)
{
    union address remote = {0};
    union address local = {0};
    if (getpeername(descriptor, &remote.any, &(socklen_t){sizeof(remote)}) < 0 ||
        getsockname(descriptor, &local.any, &(socklen_t){sizeof(local)}) < 0)
        return -errno;
    format_address(&remote, &socket->endpoints.remote);
    format_address(&local, &socket->endpoints.local);
    socket->descriptor = descriptor;
    socket->watched = 0;
    return uv_poll_init(loop, &socket->poll, descriptor);
}

void http_socket_watch(struct http_socket *socket, int events, uv_poll_cb callback)
{
    if (events != socket->watched)
        uv_poll_start(&socket->poll, events, callback);
    socket->watched = events;
}

ssize_t http_socket_read(struct http_socket *socket, char *out, size_t room)
{
    ssize_t count = recv(socket->descriptor, out, room, 0);
    return count < 0 ? -errno : count;
}

ssize_t http_socket_write(struct http_socket *socket, const struct span *parts, size_t count)
{
    ssize_t written;
    if (count == 1) {
        written = send(socket->descriptor, parts[0].data, parts[0].length, MSG_NOSIGNAL);
    } else {
        struct iovec vector[HTTP_SOCKET_MAX_PARTS];
        for (size_t i = 0; i < count; i++)
            vector[i] = (struct iovec){(void *)parts[i].data, parts[i].length};
        written = sendmsg(socket->descriptor, &(struct msghdr){.msg_iov = vector, .msg_iovlen = count}, MSG_NOSIGNAL);
    }
    return written >= 0 ? written : errno == EAGAIN ? 0 : -errno;
}

ssize_t http_socket_write_file(struct http_socket *socket, struct span head, int file, uint64_t offset, size_t length)
{
    ssize_t written = head.length > 0 ? send(socket->descriptor, head.data, head.length, MSG_NOSIGNAL | MSG_MORE) : 0;
    if (written < (ssize_t)head.length)
        return written >= 0 ? written : errno == EAGAIN ? 0 : -errno;
    ssize_t sent = sendfile(socket->descriptor, file, &(off_t){(off_t)offset}, length);
    return sent > 0 ? written + sent : sent == 0 ? -ENODATA : errno == EAGAIN ? written : -errno;
}

void http_socket_end_output(struct http_socket *socket)
{
    shutdown(socket->descriptor, SHUT_WR);
}

void http_socket_close(struct http_socket *socket, bool resets, uv_close_cb closed)
{
    if (resets)
        setsockopt(socket->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    uv_close((uv_handle_t *)&socket->poll, closed);
    close(socket->descriptor);
}
