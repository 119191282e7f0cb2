/* Builds the configuration from presets, the environment and flags, each of which overrides those before it. */
#pragma once

#include "config/config.h"
#include "config/report.h"

/*
 * `arguments` has flags and at most one script, and ends in NULL. Returns -EINVAL, with the reason as the report's only
 * fault, if they make no sense as a command line. Bad values are faults in the report, and leave their defaults.
 * Either way, free the configuration afterwards.
 */
int config_load(struct config *config, char *const *arguments, struct config_report *report);

void config_free(struct config *config);
