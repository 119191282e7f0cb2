/* The table of settings, written out. */
#pragma once

#include "config/config.h"

#include <stdio.h>

/* The options part of --help. */
void describe_options(FILE *out);

/* docs/settings.md. */
void describe_manual(FILE *out);

/* The effective values that are not private, as one JSON object. */
void describe_values(FILE *out, const struct config *config);
