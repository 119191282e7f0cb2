/* A generation's document root, and the only way to a file in it. */
#pragma once

#include "http/buffer.h"

#include <limits.h>
#include <sys/stat.h>

/* Real paths. All zeros is no root. */
struct root {
    char folder[PATH_MAX];
    char entry_file[PATH_MAX];
    struct buffer allowed; /* where links may lead: paths, each ending in NUL */
};

enum file_kind {
    FILE_MISSING, /* or neither a file nor a folder */
    FILE_FOLDER,
    FILE_PLAIN,
    FILE_SOURCE,     /* PHP, which is never sent */
    FILE_ESCAPED,    /* a link led to where none may */
    FILE_UNREADABLE, /* for this user */
};

struct finding {
    enum file_kind kind;
    int descriptor; /* of a plain file, for the caller to close; or else -1 */
    struct stat status;
    char location[PATH_MAX];
};

/* `allow_paths` is SYMLINK_ALLOW_PATHS. An item that cannot be used is left out, with a warning. */
void root_init(struct root *root, const char *folder, const char *entry_file, const char *allow_paths);
void root_copy(struct root *to, const struct root *from);
void root_free(struct root *root);

/* The entry file's path from the root, or if it lies outside, a slash and its name. */
struct span root_entry_name(const struct root *root);

/* Looks up a path from the root. The empty path is the entry file. Fails only for a passing cause, such as -EMFILE. */
int root_find(const struct root *root, struct span path, struct finding *finding);
