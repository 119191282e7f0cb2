/*
 * Where the control socket is, and what is said over it. Only the user who started yoke can connect. A client sends one
 * command, and reads to the end a verdict followed by text for its user.
 */
#pragma once

#include "cli/listener.h"
#include "config/config.h"

#define ADMIN_STATUS "status\n"
#define ADMIN_RELOAD "reload\n"
#define ADMIN_SUCCESS "ok\n"
#define ADMIN_FAILURE "error\n"

/*
 * Opens CONTROL_SOCKET, or else the default for the address that the server is bound to. Having no place for the
 * default, as on a read-only system, is only advice, and leaves the socket -1.
 */
int admin_socket_open(struct listener *listener, const struct config *config, const struct address *served,
                      struct config_report *report);

/* Connects to CONTROL_SOCKET, or else to this user's server on LISTEN_ADDR, or else to this user's only server. */
int admin_socket_connect(const struct config *config, struct notes *faults);
