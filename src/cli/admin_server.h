/* Answers `yoke status` and `yoke reload`. */
#pragma once

#include "cli/server.h"

int admin_server_start(struct server *server);
