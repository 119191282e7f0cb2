/* The table of settings, written out. */
#pragma once

#include "config/settings.h"

#include <stdio.h>

/* What follows a setting's flag, and its help with its default. Both are for the caller to free. */
char *describe_operand(const struct setting *setting);
char *describe_meaning(const struct setting *setting);

/* The options part of --help. */
void describe_options(FILE *out);

/* docs/settings.md. */
void describe_manual(FILE *out);

/* The effective values that are not private, as one JSON object. */
void describe_values(FILE *out, const struct config *config);
