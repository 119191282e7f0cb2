/* One setting's value: from the text that a user wrote into its field, and back. */
#pragma once

#include "config/settings.h"

#include <jansson.h>

/* A copy without the white space around it, for the caller to free. NULL if `text` is, or if nothing is left. */
char *value_trim(const char *text);

int value_parse_switch(const char *text, bool *value);

/* `path` as seen from `folder`, for the caller to free. Symbolic links and ".." are left for the kernel. */
char *value_join_path(const char *folder, const char *path);

/* Stores a trimmed text. On -EINVAL the field is as it was. */
int value_parse(const struct setting *setting, const char *text, struct config *config);

/* Stores the preset, or else what stands for no value. */
void value_reset(const struct setting *setting, struct config *config);
void value_free(const struct setting *setting, struct config *config);

/* What value_parse() takes, in words, for the caller to free. */
char *value_allowed(const struct setting *setting);

json_t *value_to_json(const struct setting *setting, const struct config *config);

/* A bit for each coding in a list that is in lower case with one comma between items, or -EINVAL. */
int value_parse_codings(const char *list);
