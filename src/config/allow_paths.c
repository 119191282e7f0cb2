#include "config/allow_paths.h"

#include "base/memory.h"

#include <errno.h>
#include <fnmatch.h>

#define WHITE_SPACE " \t\r\n"

static bool is_too_wide(const char *path)
{
    static const char *const patterns[] = {"/",      "/home", "/root",   "/srv", "/tmp",   "/usr", "/var",  "/etc",
                                           "/etc/*", "/proc", "/proc/*", "/sys", "/sys/*", "/dev", "/dev/*"};
    for (size_t i = 0; i < ARRAY_LENGTH(patterns); i++) {
        if (fnmatch(patterns[i], path, 0) == 0)
            return true;
    }
    return false;
}

bool allow_paths_next(const char **list, const char *root, struct allow_path *item)
{
    if (!*list || !*(*list += strspn(*list, "," WHITE_SPACE)))
        return false;
    struct span given = {*list, strcspn(*list, ",\r\n")};
    *list += given.length;
    while (strchr(WHITE_SPACE, given.data[given.length - 1]))
        given.length--;

    char *path = memory_format("%s/%.*s", given.data[0] == '/' ? "" : root, (int)given.length, given.data);
    item->given = given;
    if (!realpath(path, item->real))
        item->fault = strerror(errno);
    else
        item->fault = is_too_wide(item->real) ? "It would expose the system's own files" : NULL;
    free(path);
    return true;
}
