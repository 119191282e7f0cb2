/* `yoke status` and `yoke reload`. */
#pragma once

#include "config/config.h"
#include "config/report.h"

/* Sends a command from admin_socket.h and prints the answer. Returns the exit code; `faults` may say why. */
int admin_client_run(const struct config *config, const char *command, struct notes *faults);
