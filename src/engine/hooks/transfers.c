/*
 * libc's reads and writes, for callers that do not poll() before. The kernel would restart them after our signal, so
 * one that could block for ever waits in poll() instead. One with a timeout of its own is interrupted.
 */
#include "engine/descriptors.h"
#include "engine/hooks/calls.h"
#include "engine/hooks/waits.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool would_block_for_ever(int descriptor, short events)
{
    struct timeval timeout = {0};
    if (fcntl(descriptor, F_GETFL) & O_NONBLOCK)
        return false;
    getsockopt(descriptor, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &timeout,
               &(socklen_t){sizeof(timeout)});
    return timeout.tv_sec == 0 && timeout.tv_usec == 0;
}

/* Returns false, with errno, if the call is to fail. */
static bool wait_if_endless(int descriptor, short events)
{
    return poll(&(struct pollfd){descriptor, events, 0}, 1, 0) != 0 || !would_block_for_ever(descriptor, events) ||
           waits_until_ready(descriptor, events) >= 0;
}

static ssize_t receive(int socket, void *buffer, size_t length, int flags, void *address, socklen_t *address_length)
{
    ssize_t result = syscall(SYS_recvfrom, socket, buffer, length, flags, address, address_length);
    if (result > 0 && (size_t)result < length && (flags & ~MSG_DONTWAIT) == 0)
        descriptors_note_drained(socket);
    return result;
}

LIBC_OVERRIDE ssize_t recvfrom(int socket, void *restrict buffer, size_t length, int flags, __SOCKADDR_ARG address,
                               socklen_t *restrict address_length)
{
    bool may_wait = waits_are_timed() && !(flags & (MSG_DONTWAIT | MSG_OOB));
    if (may_wait && !(flags & MSG_WAITALL)) {
        ssize_t result = receive(socket, buffer, length, flags | MSG_DONTWAIT, address.__sockaddr__, address_length);
        if (result >= 0 || errno != EAGAIN)
            return result;
    }
    if (may_wait && would_block_for_ever(socket, POLLIN) && waits_until_ready(socket, POLLIN) < 0)
        return -1;
    return receive(socket, buffer, length, flags, address.__sockaddr__, address_length);
}

LIBC_OVERRIDE ssize_t recv(int socket, void *buffer, size_t length, int flags)
{
    return recvfrom(socket, buffer, length, flags, NULL, NULL);
}

/* Like the kernel's, a send that blocks returns once all is sent, and counts what was if it fails on the way. */
LIBC_OVERRIDE ssize_t send(int socket, const void *buffer, size_t length, int flags)
{
    int at_once = waits_are_timed() && !(flags & (MSG_DONTWAIT | MSG_OOB)) ? MSG_DONTWAIT : 0;
    for (size_t sent = 0;;) {
        ssize_t result =
            syscall(SYS_sendto, socket, (const char *)buffer + sent, length - sent, flags | at_once, NULL, 0);
        sent += result > 0 ? (size_t)result : 0;
        bool needs_room = at_once != 0 && (result >= 0 ? sent < length : errno == EAGAIN);
        if (!needs_room)
            return sent > 0 ? (ssize_t)sent : result;
        if (!would_block_for_ever(socket, POLLOUT))
            at_once = 0;
        else if (waits_until_ready(socket, POLLOUT) < 0 && errno != EINTR)
            return -1;
    }
}

LIBC_OVERRIDE ssize_t recvmsg(int socket, struct msghdr *message, int flags)
{
    bool may_wait = call_current_kind() == CALL_BLOCKING && !(flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE));
    return !may_wait || wait_if_endless(socket, POLLIN) ? syscall(SYS_recvmsg, socket, message, flags) : -1;
}

LIBC_OVERRIDE int accept4(int socket, __SOCKADDR_ARG address, socklen_t *restrict address_length, int flags)
{
    if (call_current_kind() == CALL_BLOCKING && !wait_if_endless(socket, POLLIN))
        return -1;
    return (int)syscall(SYS_accept4, socket, address.__sockaddr__, address_length, flags);
}

LIBC_OVERRIDE int accept(int socket, __SOCKADDR_ARG address, socklen_t *restrict address_length)
{
    return accept4(socket, address, address_length, 0);
}

/* Most reads and writes are of files, which a look at the descriptor would slow down. So the call has to say. */
LIBC_OVERRIDE ssize_t read(int descriptor, void *buffer, size_t length)
{
    if (call_current_kind() == CALL_BLOCKING && !wait_if_endless(descriptor, POLLIN))
        return -1;
    return syscall(SYS_read, descriptor, buffer, length);
}

/* A pipe that has room promises only PIPE_BUF bytes of it. */
static ssize_t write_to_pipe(int pipe, const char *bytes, size_t length)
{
    size_t written = 0;
    while (written < length) {
        size_t piece = MIN(length - written, PIPE_BUF);
        ssize_t result = wait_if_endless(pipe, POLLOUT) ? syscall(SYS_write, pipe, bytes + written, piece) : -1;
        if (result < 0 && errno != EINTR)
            return written > 0 && errno != ECANCELED ? (ssize_t)written : -1;
        written += result > 0 ? (size_t)result : 0;
    }
    return (ssize_t)written;
}

LIBC_OVERRIDE ssize_t write(int descriptor, const void *buffer, size_t length)
{
    struct stat status;
    if (call_current_kind() == CALL_BLOCKING && descriptor > STDERR_FILENO && fstat(descriptor, &status) == 0) {
        if (S_ISSOCK(status.st_mode))
            return send(descriptor, buffer, length, 0);
        if (S_ISFIFO(status.st_mode) && would_block_for_ever(descriptor, POLLOUT))
            return write_to_pipe(descriptor, buffer, length);
    }
    return syscall(SYS_write, descriptor, buffer, length);
}

LIBC_OVERRIDE int close(int descriptor)
{
    descriptors_note_closed(descriptor);
    return (int)syscall(SYS_close, descriptor);
}
