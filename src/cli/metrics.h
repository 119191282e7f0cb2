/* The page at /metrics, in Prometheus's text format. Names that OxPHP has begin with oxphp_, and ours with yoke_. */
#pragma once

#include "cli/server.h"

void metrics_print(FILE *out, struct server *server);
