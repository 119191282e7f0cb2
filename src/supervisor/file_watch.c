#include "supervisor/file_watch.h"

#include "base/list.h"
#include "base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct file_watch {
    uv_loop_t *loop;
    struct list folders;
    size_t root_length;
    bool has_warned;
    void (*changed)(void *context, const char *path);
    void *context;
};

/* The kernel watches one folder at a time, not a tree. */
struct folder {
    struct list link;
    struct file_watch *watch;
    uv_fs_event_t handle;
    bool has_sources;
    char path[];
};

/* In lower case only, so that a namespace's folder, such as src/Cache, is watched. */
static const char *const ignored_folders[] = {".*",      "cache", "caches", "log", "logs",        "sessions",
                                              "storage", "temp",  "tmp",    "var", "node_modules"};
static const char *const source_files[] = {"*.php", "*.phtml", "*.inc",      "*.twig",        "*.latte",      "*.tpl",
                                           "*.ini", "*.yaml",  "*.yml",      "*.neon",        "*.toml",       "*.xlf",
                                           ".env",  ".env.*",  "*.mustache", "composer.json", "composer.lock"};
/* Elsewhere these are as likely to be the application's data. */
static const char *const config_folder_files[] = {"*.json", "*.xml"};

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, FNM_PERIOD) == 0)
            return true;
    }
    return false;
}

static bool is_source(const struct file_watch *watch, const char *path, const char *name)
{
    return matches_any(name, source_files, ARRAY_LENGTH(source_files)) ||
           (strstr(path + watch->root_length, "/config/") != NULL &&
            matches_any(name, config_folder_files, ARRAY_LENGTH(config_folder_files)));
}

static bool is_ignored_folder(const char *name)
{
    return matches_any(name, ignored_folders, ARRAY_LENGTH(ignored_folders));
}

/* Not through a symbolic link, which could lead in a circle. */
static bool is_folder(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool join(char path[PATH_MAX], const char *folder, const char *name)
{
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void folder_close(struct folder *folder)
{
    list_remove(&folder->link);
    uv_close((uv_handle_t *)&folder->handle, on_closed);
}

/* Returns whether there were sources in it. */
static bool remove_tree(struct file_watch *watch, const char *path)
{
    bool had_sources = false;
    size_t length = strlen(path);
    for (struct list *link = watch->folders.next, *next; link != &watch->folders; link = next) {
        next = link->next;
        struct folder *folder = CONTAINER_OF(link, struct folder, link);
        if (strncmp(folder->path, path, length) == 0 && (folder->path[length] == '\0' || folder->path[length] == '/')) {
            had_sources |= folder->has_sources;
            folder_close(folder);
        }
    }
    return had_sources;
}

static void on_event(uv_fs_event_t *handle, const char *name, int events, int status);

static struct folder *folder_open(struct file_watch *watch, const char *path)
{
    size_t size = strlen(path) + 1;
    struct folder *folder = calloc(1, sizeof(*folder) + size);
    if (folder == NULL)
        return NULL;
    memcpy(folder->path, path, size);
    folder->watch = watch;
    list_append(&watch->folders, &folder->link);
    uv_fs_event_init(watch->loop, &folder->handle);
    folder->handle.data = folder;
    int error = uv_fs_event_start(&folder->handle, on_event, path, 0);
    if (error == 0)
        return folder;
    folder_close(folder);
    if (error != UV_ENOENT && error != UV_EACCES && !watch->has_warned) {
        watch->has_warned = true;
        log_warn("Some folders cannot be watched. Raise fs.inotify.max_user_watches and fs.inotify.max_user_instances",
                 LOG_TEXT("path", path), LOG_TEXT("error", uv_strerror(error)));
    }
    return NULL;
}

/* Each folder is watched before it is read, so no file slips in between. Returns whether there are sources in it. */
static bool add_tree(struct file_watch *watch, const char *root)
{
    bool has_sources = false;
    struct list *last_known = watch->folders.previous;
    folder_open(watch, root);
    for (struct list *link = last_known->next; link != &watch->folders; link = link->next) {
        struct folder *folder = CONTAINER_OF(link, struct folder, link);
        DIR *listing = opendir(folder->path);
        if (listing == NULL)
            continue;
        char path[PATH_MAX];
        for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
            if (!join(path, folder->path, entry->d_name))
                continue;
            if (entry->d_type != DT_DIR && (entry->d_type != DT_UNKNOWN || !is_folder(path)))
                folder->has_sources = folder->has_sources || is_source(watch, path, entry->d_name);
            else if (!is_ignored_folder(entry->d_name))
                folder_open(watch, path);
        }
        closedir(listing);
        has_sources |= folder->has_sources;
    }
    return has_sources;
}

static void on_event(uv_fs_event_t *handle, const char *name, int events, int status)
{
    struct folder *folder = handle->data;
    struct file_watch *watch = folder->watch;
    char path[PATH_MAX];
    if (status < 0 || name == NULL || !join(path, folder->path, name))
        return;
    bool has_changed = is_source(watch, path, name);
    folder->has_sources |= has_changed;
    if (events == UV_RENAME && !is_ignored_folder(name)) {
        has_changed |= remove_tree(watch, path);
        if (is_folder(path))
            has_changed |= add_tree(watch, path);
    }
    if (has_changed)
        watch->changed(watch->context, path);
}

static bool has_manifest(const char *folder)
{
    char path[PATH_MAX];
    return join(path, folder, "composer.json") && access(path, F_OK) == 0;
}

/*
 * A recognised application's folder. Else the entry file's or the document root; or the one above, if that is one like
 * public/ or bin/.
 */
static void find_root(const struct config *config, char root[PATH_MAX])
{
    if (config->framework != NULL) {
        snprintf(root, PATH_MAX, "%s", config->working_directory);
        return;
    }
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", config->entry_file != NULL ? config->entry_file : config->document_root);
    char *folder = config->entry_file != NULL ? dirname(copy) : copy;
    snprintf(root, PATH_MAX, "%s", folder);
    const char *parent = dirname(folder);
    if (!has_manifest(root) && (has_manifest(parent) || fnmatch("*/public", root, 0) == 0))
        snprintf(root, PATH_MAX, "%s", parent);
}

int file_watch_start(struct file_watch **started, uv_loop_t *loop, const struct config *config,
                     void (*changed)(void *context, const char *path), void *context)
{
    struct file_watch *watch = malloc(sizeof(*watch));
    if (watch == NULL)
        return -ENOMEM;
    char root[PATH_MAX];
    find_root(config, root);
    *watch = (struct file_watch){.loop = loop, .root_length = strlen(root), .changed = changed, .context = context};
    list_init(&watch->folders);
    add_tree(watch, root);
    log_info("Watching for changes", LOG_TEXT("path", root));
    *started = watch;
    return 0;
}

void file_watch_stop(struct file_watch *watch)
{
    while (!list_is_empty(&watch->folders))
        folder_close(CONTAINER_OF(watch->folders.next, struct folder, link));
    free(watch);
}
