/* The internal listener: health checks, /metrics and /config. Nothing here changes any state. */
#pragma once

#include "cli/server.h"

int internal_start(struct server *server);
