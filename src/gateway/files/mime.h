/* Media types by extension, from a file in the format of /etc/mime.types. Constant once loaded. */
#pragma once

#include "base/span.h"

struct mime_table {
    struct mime_row *rows;
    size_t count;
    char *text;
};

int mime_load(struct mime_table *table, const char *path);
void mime_free(struct mime_table *table);

/* The type for a file's name, which lasts as long as the table. */
struct span mime_type_of(const struct mime_table *table, struct span name);
