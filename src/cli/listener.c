#include "cli/listener.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define LOCK_ATTEMPTS 200

/*
 * Between its bind() and its listen() a socket looks dead, so instances take turns. Anyone can lock a folder such as
 * /tmp for ever, so the wait is short. Closing the result unlocks.
 */
static int lock_folder_of(const char *path)
{
    char *copy = memory_format("%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    for (int i = 0; i < LOCK_ATTEMPTS && flock(folder, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK; i++)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    return folder;
}

int listener_connect(const char *path)
{
    struct address address;
    int error = address_of_path(&address, path);
    if (error)
        return error;
    /* Non-blocking at first, since the backlog of a stopped server can be full. */
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connection < 0)
        return -errno;
    if (connect(connection, &address.any, address.length) < 0 || fcntl(connection, F_SETFL, 0) < 0) {
        error = -errno;
        close(connection);
        return error;
    }
    return connection;
}

static void remove_if_dead(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int connection = listener_connect(path);
    if (connection >= 0)
        close(connection);
    else if (connection == -ECONNREFUSED)
        unlink(path);
}

void listener_remove_if_dead(const char *path)
{
    int lock = lock_folder_of(path);
    remove_if_dead(path);
    if (lock >= 0)
        close(lock);
}

static int bind_and_listen(int socket, const struct address *address)
{
    /* The kernel lowers the backlog to net.core.somaxconn. */
    return bind(socket, &address->any, address->length) < 0 || listen(socket, INT_MAX) < 0 ? -errno : 0;
}

static int listen_on_path(struct listener *listener, const struct address *address, mode_t mode)
{
    const char *path = address->local.sun_path;
    int lock = lock_folder_of(path);
    remove_if_dead(path);
    mode_t usual_mask = umask(~mode & 0777);
    int error = bind_and_listen(listener->socket, address);
    umask(usual_mask);
    if (!error)
        lstat(path, &listener->file);
    if (lock >= 0)
        close(lock);
    return error;
}

static int listen_on_port(int socket, const struct address *address)
{
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (address->any.sa_family == AF_INET6)
        setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return bind_and_listen(socket, address);
}

int listener_open(struct listener *listener, const struct address *address, mode_t mode)
{
    int family = address->any.sa_family;
    *listener = (struct listener){.socket = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    if (listener->socket < 0)
        return -errno;
    int error = family == AF_UNIX ? listen_on_path(listener, address, mode) : listen_on_port(listener->socket, address);
    if (!error)
        error = address_of_socket(&listener->address, listener->socket);
    if (error) {
        close(listener->socket);
        listener->socket = -1;
    }
    return error;
}

static const char *cure_for(int error, const struct address *address)
{
    struct stat status;
    bool is_path = address->any.sa_family == AF_UNIX;
    switch (-error) {
    case EADDRINUSE:
        if (is_path && lstat(address->local.sun_path, &status) == 0 && !S_ISSOCK(status.st_mode))
            return "A file that is not a socket is there: move it";
        return "Another program listens there: stop it";
    case EACCES:
        return is_path ? "Make its folder writable" : "A port below 1024 needs root: start as root";
    case ENOENT:
        return "Create its folder";
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
        return "This machine has no such address: add it";
    default:
        return "Correct that";
    }
}

int listener_open_setting(struct listener *listener, const char *name, const struct address *address, mode_t mode,
                          struct notes *faults)
{
    int error = listener_open(listener, address, mode);
    char text[ADDRESS_TEXT_BYTES];
    if (error)
        notes_add(faults, "Cannot listen on %s: %s. %s, or choose another %s", address_format(address, text),
                  strerror(-error), cure_for(error, address), name);
    return error;
}

void listener_unlink(struct listener *listener)
{
    struct stat status;
    const char *path = listener->address.local.sun_path;
    if (S_ISSOCK(listener->file.st_mode) && lstat(path, &status) == 0 && status.st_dev == listener->file.st_dev &&
        status.st_ino == listener->file.st_ino)
        unlink(path);
    listener->file.st_mode = 0;
}
