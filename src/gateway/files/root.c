#include "gateway/files/root.h"

#include "base/log.h"
#include "config/allow_paths.h"
#include "gateway/files/path.h"
#include "http/syntax.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SNIFFED_BYTES 256

static void allow(struct root *root, struct span paths)
{
    if (buffer_append(&root->allowed, paths) < 0)
        abort();
}

void root_init(struct root *root, const char *folder, const char *entry_file, const char *allow_paths)
{
    *root = (struct root){0};
    snprintf(root->folder, sizeof(root->folder), "%s", folder);
    snprintf(root->entry_file, sizeof(root->entry_file), "%s", entry_file);
    for (struct allow_path item; allow_paths_next(&allow_paths, folder, &item);) {
        if (item.fault == NULL)
            allow(root, (struct span){item.real, strlen(item.real) + 1});
        else
            log_warn("An item of SYMLINK_ALLOW_PATHS is left out until the next reload", LOG_SPAN("path", item.given),
                     LOG_TEXT("error", item.fault));
    }
}

void root_copy(struct root *to, const struct root *from)
{
    *to = *from;
    to->allowed = (struct buffer){0};
    allow(to, buffer_bytes(&from->allowed));
}

void root_free(struct root *root)
{
    buffer_release(&root->allowed);
}

/* What follows `folder` in `path`, or NULL if that is neither the folder nor beneath it. */
static const char *path_within(const char *folder, const char *path)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0') ? path + length : NULL;
}

struct span root_entry_name(const struct root *root)
{
    const char *name = path_within(root->folder, root->entry_file);
    name = name != NULL ? name : strrchr(root->entry_file, '/');
    return span_of(name != NULL ? name : "");
}

/* A link must not show what a path could not ask for, so one to a dot file is refused too. */
static bool is_visible_in(const char *folder, const char *location)
{
    const char *rest = path_within(folder, location);
    return rest != NULL && !path_has_dot_segment(span_of(rest));
}

static bool is_permitted(const struct root *root, const char *location)
{
    bool is_visible = is_visible_in(root->folder, location);
    for (struct span rest = buffer_bytes(&root->allowed); !is_visible && rest.length > 0;) {
        is_visible = is_visible_in(rest.data, location);
        rest = span_after(rest, strlen(rest.data) + 1);
    }
    return is_visible;
}

/* Finds the copies that no name gives away, such as wp-config.old. Returns 1, 0 or an error. */
static int begins_as_source(int descriptor)
{
    char start[SNIFFED_BYTES + 1];
    ssize_t length = pread(descriptor, start, SNIFFED_BYTES, 0);
    if (length < 0)
        return -errno;
    start[length] = '\0';
    const char *next = start + (strncmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    if (strncmp(next, "#!", 2) == 0)
        next += strcspn(next, "\n");
    next += strspn(next, " \t\r\n");
    return strncasecmp(next, "<?php", 5) == 0 || strncmp(next, "<?=", 3) == 0;
}

static int open_plain(const char *handle, struct finding *finding)
{
    int descriptor = open(handle, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) {
        finding->kind = FILE_UNREADABLE;
        return errno == EACCES || errno == EPERM ? 0 : -errno;
    }
    int is_source = begins_as_source(descriptor);
    finding->kind = is_source ? FILE_SOURCE : FILE_PLAIN;
    if (is_source)
        close(descriptor);
    else
        finding->descriptor = descriptor;
    return is_source < 0 ? is_source : 0;
}

/* All is asked of the one descriptor, so a link that is swapped meanwhile changes nothing. */
static int examine(const struct root *root, struct span path, int pinned, struct finding *finding)
{
    char handle[32];
    snprintf(handle, sizeof(handle), "/proc/self/fd/%d", pinned);
    ssize_t length = readlink(handle, finding->location, sizeof(finding->location) - 1);
    if (length < 0 || fstat(pinned, &finding->status) < 0)
        return errno == ENAMETOOLONG ? 0 : -errno;
    finding->location[length] = '\0';
    /* So the kernel marks a file that was replaced since it was opened. */
    const struct span mark = SPAN(" (deleted)");
    if (finding->status.st_nlink == 0 && (size_t)length > mark.length &&
        strcmp(finding->location + length - mark.length, mark.data) == 0)
        finding->location[(size_t)length - mark.length] = '\0';

    if (path.length > 0 && !is_permitted(root, finding->location))
        finding->kind = FILE_ESCAPED;
    else if (S_ISDIR(finding->status.st_mode))
        finding->kind = FILE_FOLDER;
    else if (!S_ISREG(finding->status.st_mode))
        finding->kind = FILE_MISSING;
    else if (path_names_source(path) || path_names_source(span_of(finding->location)))
        finding->kind = FILE_SOURCE;
    else
        return open_plain(handle, finding);
    return 0;
}

int root_find(const struct root *root, struct span path, struct finding *finding)
{
    finding->kind = FILE_MISSING;
    finding->descriptor = -1;
    finding->status = (struct stat){0};
    char whole[PATH_MAX];
    if (snprintf(whole, sizeof(whole), "%s%.*s", path.length > 0 ? root->folder : root->entry_file, (int)path.length,
                 path.data) >= (int)sizeof(whole))
        return 0;
    /* O_PATH, because merely opening a device or a pipe can have effects. */
    int pinned = open(whole, O_PATH | O_CLOEXEC);
    if (pinned < 0) {
        bool is_missing = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == ELOOP ||
                          errno == EACCES || errno == EINVAL;
        return is_missing ? 0 : -errno;
    }
    int error = examine(root, path, pinned, finding);
    close(pinned);
    return error;
}
