/* The text of `yoke status`. */
#pragma once

#include "cli/server.h"

void status_print(FILE *out, struct server *server);
