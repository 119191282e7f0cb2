/* What a PHP program says of itself when it is run with -i. */
#pragma once

#include <jansson.h>

struct php_info {
    char *version;
    char *ini_file;     /* "(none)" without one */
    json_t *settings;   /* texts by name */
    json_t *extensions; /* true by name */
};

/*
 * Runs `arguments`. `program` is a descriptor of the executable, or -1. Returns -ENOEXEC if it fails or is not PHP.
 * Either way, free `info` afterwards.
 */
int php_info_read(struct php_info *info, int program, char *const *arguments);

void php_info_free(struct php_info *info);
