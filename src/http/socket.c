#include "http/socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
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

int http_socket_secure(struct http_socket *socket, struct tls *tls)
{
    socket->endpoints.is_secure = true;
    socket->tls = tls_session_create(tls, socket->descriptor);
    return socket->tls != NULL ? 0 : -ENOMEM;
}

static void end_tls(struct http_socket *socket, bool notifies)
{
    if (socket->tls != NULL)
        tls_session_destroy(socket->tls, notifies);
    socket->tls = NULL;
}

int http_socket_move(struct http_socket *to, struct http_socket *from, uv_close_cb closed)
{
    *to = (struct http_socket){.descriptor = from->descriptor, .tls = from->tls, .endpoints = from->endpoints};
    uv_close((uv_handle_t *)&from->poll, closed);
    int error = uv_poll_init(from->poll.loop, &to->poll, to->descriptor);
    if (error < 0) {
        end_tls(to, false);
        close(to->descriptor);
    }
    return error;
}

void http_socket_watch(struct http_socket *socket, int events, uv_poll_cb callback)
{
    if (events != socket->watched)
        uv_poll_start(&socket->poll, events, callback);
    socket->watched = events;
}

ssize_t http_socket_read(struct http_socket *socket, char *out, size_t room)
{
    if (socket->tls != NULL)
        return tls_session_read(socket->tls, out, room);
    ssize_t count = recv(socket->descriptor, out, room, 0);
    return count < 0 ? -errno : count;
}

ssize_t http_socket_write(struct http_socket *socket, const struct span *parts, size_t count)
{
    if (socket->tls != NULL)
        return tls_session_write(socket->tls, parts, count);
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

bool http_socket_has_unsent(const struct http_socket *socket)
{
    int count = 0;
    return ioctl(socket->descriptor, SIOCOUTQNSD, &count) == 0 && count > 0;
}

void http_socket_end_output(struct http_socket *socket)
{
    end_tls(socket, true);
    shutdown(socket->descriptor, SHUT_WR);
}

void http_socket_close(struct http_socket *socket, bool resets, uv_close_cb closed)
{
    end_tls(socket, !resets);
    if (resets)
        setsockopt(socket->descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    uv_close((uv_handle_t *)&socket->poll, closed);
    close(socket->descriptor);
}
