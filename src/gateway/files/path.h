/* What a request's path says by itself, before any disk is asked. Pure functions. */
#pragma once

#include "base/span.h"

enum path_class {
    PATH_BARE,
    PATH_ASSET,  /* its last segment has an extension */
    PATH_SCRIPT, /* a segment ends in .php */
    PATH_HIDDEN, /* nothing may answer to it: it has a dot segment, or is not UTF-8 */
};

struct path {
    struct span text; /* decoded, with a leading slash and no repeated ones */
    enum path_class class;
    bool is_well_known; /* below /.well-known/ */
};

/* `out` needs room for one byte more than `target` has. Returns -EINVAL for a broken escape or a NUL. */
int path_parse(struct span target, char *out, struct path *path);

/* Whether a segment begins with a dot, other than a first one that is .well-known. */
bool path_has_dot_segment(struct span path);

/* The length of the shortest prefix longer than `from` that is whole segments and ends in .php, or 0. */
size_t path_next_script(struct span path, size_t from);

/* Of the last segment, without the dot. Empty unless it is all letters and digits. */
struct span path_extension(struct span path);

/* Whether the last segment is a name for PHP source, or for a copy of some such as index.php.bak. */
bool path_names_source(struct span path);
