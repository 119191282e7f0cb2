/*
 * libc's reads and writes, for callers that do not poll() before. The kernel would restart them after our signal, so
 * one that could block for ever waits in poll() instead. One with a timeout of its own is interrupted.
 */
#include "engine/descriptors.h"
#include "engine/hooks/waits.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* `timeout_option` is SO_RCVTIMEO or SO_SNDTIMEO. */
static bool would_block_for_ever(int socket, int timeout_option)
{
    struct timeval timeout = {0};
    return !(fcntl(socket, F_GETFL) & O_NONBLOCK) &&
           getsockopt(socket, SOL_SOCKET, timeout_option, &timeout, &(socklen_t){sizeof(timeout)}) == 0 &&
           timeout.tv_sec == 0 && timeout.tv_usec == 0;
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
    if (may_wait && would_block_for_ever(socket, SO_RCVTIMEO) && waits_until_ready(socket, POLLIN) < 0)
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
        if (!would_block_for_ever(socket, SO_SNDTIMEO))
            at_once = 0;
        else if (waits_until_ready(socket, POLLOUT) < 0 && errno != EINTR)
            return -1;
    }
}

LIBC_OVERRIDE int close(int descriptor)
{
    descriptors_note_closed(descriptor);
    return (int)syscall(SYS_close, descriptor);
}
