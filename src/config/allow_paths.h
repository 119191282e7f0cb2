/* The items of SYMLINK_ALLOW_PATHS, which start-up checks and each generation resolves anew. */
#pragma once

#include "base/span.h"

#include <limits.h>

struct allow_path {
    struct span given;
    const char *fault; /* why it cannot be used, or NULL */
    char real[PATH_MAX];
};

/* Takes the next item off `list`, which may be NULL. A relative one starts from `root`. Returns false at the end. */
bool allow_paths_next(const char **list, const char *root, struct allow_path *item);
