/* `yoke serve` and `yoke config --check`: all that happens before there is a server. Both return the exit code. */
#pragma once

#include "config/config.h"
#include "config/report.h"

int serve(const struct config *config, struct config_report *report);

/* Goes through the same checks, as the same user, but binds nothing and starts no PHP. */
int serve_check(const struct config *config, struct config_report *report);
