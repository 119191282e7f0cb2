/* Listening sockets. */
#pragma once

#include "config/address.h"
#include "config/report.h"

#include <sys/stat.h>

struct listener {
    int socket;             /* non-blocking; whoever accepts on it closes it */
    struct address address; /* as bound, so with the real port */
    struct stat file;       /* of a Unix socket */
};

/* A Unix socket gets the permissions `mode`. It replaces a dead one at its path, but nothing else. */
int listener_open(struct listener *listener, const struct address *address, mode_t mode);

/* Opens the listener for a setting, or else adds a fault with the cause and the cure. */
int listener_open_setting(struct listener *listener, const char *name, const struct address *address, mode_t mode,
                          struct notes *faults);

/*
 * Removes a Unix socket's file, if it is still ours and the present user may. Call it before the socket is closed:
 * from then on another instance can take the path. Harmless on a zeroed listener, and when repeated.
 */
void listener_unlink(struct listener *listener);

/* Returns a blocking socket that is connected to the Unix socket at `path`. */
int listener_connect(const char *path);

/* Removes the Unix socket at `path` if nobody listens on it. */
void listener_remove_if_dead(const char *path);
