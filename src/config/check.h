/* Whether a loaded configuration can be served. */
#pragma once

#include "config/config.h"
#include "config/report.h"

/* Reports a missing application, and settings that Yoke would have to ignore. */
void config_check_serving(const struct config *config, struct config_report *report);

/* Reports paths that the present user cannot use. */
void config_check_paths(const struct config *config, struct config_report *report);
