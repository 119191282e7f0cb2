#include "gateway/files/router.h"

#include "gateway/files/path.h"

#include <sys/param.h>

#define CACHE_BYTES ((size_t)64 * 1024 * 1024)
#define LEAST_CACHE_BYTES_PER_LOOP ((size_t)16 * 1024 * 1024)

#define ENTRY ((struct route){.kind = ROUTE_PHP})
#define NONE(why) ((struct route){.kind = ROUTE_NONE, .status = (why)})
/* Nothing is at that path, so another may be tried. */
#define ABSENT NONE(0)

static enum routing routing_of(const struct config *config)
{
    struct span extension = path_extension(span_of(config->entry_file != NULL ? config->entry_file : ""));
    if (config->worker_mode)
        return ROUTING_WORKER;
    if (extension.length == 0)
        return ROUTING_TRADITIONAL;
    return span_equals_folded(extension, SPAN("php")) ? ROUTING_FRAMEWORK : ROUTING_SPA;
}

void router_init(struct router *router, struct site *site, struct gateway_stats *stats)
{
    router->site = site;
    router->routing = routing_of(site->config);
    size_t share = CACHE_BYTES / MAX(site->config->gateway_threads, 1);
    file_cache_init(&router->files, &site->types, stats, MAX(share, LEAST_CACHE_BYTES_PER_LOOP));
}

void router_free(struct router *router)
{
    file_cache_free(&router->files);
}

static void follow_site(struct router *router)
{
    struct site *site = router->site;
    pthread_mutex_lock(&site->lock);
    router->site_version = atomic_load(&site->version);
    file_cache_set_root(&router->files, &site->root);
    pthread_mutex_unlock(&site->lock);
}

static bool is_absent(struct route route)
{
    return route.kind == ROUTE_NONE && route.status == 0;
}

static struct route or_else(struct route route, struct route other)
{
    return is_absent(route) || route.kind == ROUTE_FOLDER ? other : route;
}

/* `as` is ROUTE_FILE or ROUTE_PHP. Any folder gives ROUTE_FOLDER. */
static struct route find(struct router *router, struct span path, enum route_kind as)
{
    if (path.length >= PATH_MAX)
        return ABSENT;
    struct file *file = file_cache_find(&router->files, path, router->now_ms);
    if (file == NULL)
        return NONE(503);
    switch (file->kind) {
    case FILE_FOLDER:
        return (struct route){.kind = ROUTE_FOLDER};
    case FILE_PLAIN:
        return as == ROUTE_FILE ? (struct route){.kind = ROUTE_FILE, .file = file} : ABSENT;
    case FILE_SOURCE:
        return as == ROUTE_PHP ? (struct route){.kind = ROUTE_PHP, .script_name = path} : ABSENT;
    case FILE_ESCAPED:
        return NONE(404);
    case FILE_UNREADABLE:
        return NONE(403);
    default:
        return ABSENT;
    }
}

/* Only a folder can have more beneath it, so the search ends at the first prefix that is not one. */
static struct route find_script(struct router *router, struct span path)
{
    for (size_t end = 0; (end = path_next_script(path, end)) > 0;) {
        struct route route = find(router, span_before(path, end), ROUTE_PHP);
        if (route.kind == ROUTE_PHP)
            route.path_info = span_after(path, end);
        if (route.kind != ROUTE_FOLDER)
            return route;
    }
    return ABSENT;
}

/* The folder is the first `length` bytes of the router's path, without its final slash. */
static struct route find_in_folder(struct router *router, size_t length, struct span name, enum route_kind as)
{
    memcpy(router->path + length, name.data, name.length);
    return or_else(find(router, (struct span){router->path, length + name.length}, as), ABSENT);
}

static struct route find_index(struct router *router, size_t length, bool may_run)
{
    struct route route = may_run ? find_in_folder(router, length, SPAN("/index.php"), ROUTE_PHP) : ABSENT;
    return is_absent(route) ? find_in_folder(router, length, SPAN("/index.html"), ROUTE_FILE) : route;
}

static struct route route_traditional(struct router *router, const struct path *path)
{
    struct span text = path->text;
    struct route route;
    if (path->class == PATH_SCRIPT) {
        route = find_script(router, text);
        if (is_absent(route) && path_next_script(text, 0) == text.length)
            return NONE(404);
    } else if (text.data[text.length - 1] == '/') {
        route = find_index(router, text.length - 1, !path->is_well_known);
    } else if ((route = find(router, text, ROUTE_FILE)).kind == ROUTE_FOLDER) {
        route = find_index(router, text.length, !path->is_well_known);
        if (route.kind != ROUTE_NONE)
            return (struct route){.kind = ROUTE_FOLDER};
    }
    if (is_absent(route)) {
        route = or_else(find_index(router, 0, true), NONE(404));
        route.is_fallback = true;
    }
    return route;
}

/* What is well known often has no extension, such as an ACME token. */
static bool may_be_file(const struct path *path)
{
    return path->class == PATH_ASSET || path->is_well_known;
}

static struct route route_spa(struct router *router, const struct path *path)
{
    if (path->class == PATH_SCRIPT) {
        struct route route = find_script(router, path->text);
        return route.path_info.length > 0 ? NONE(404) : or_else(route, NONE(404));
    }
    return or_else(find(router, may_be_file(path) ? path->text : SPAN(""), ROUTE_FILE), NONE(404));
}

static struct route route_to_entry(struct router *router, const struct path *path)
{
    if (may_be_file(path))
        return or_else(find(router, path->text, ROUTE_FILE), ENTRY);
    struct route route = ENTRY;
    if (router->routing == ROUTING_FRAMEWORK && path->class == PATH_SCRIPT) {
        struct span name = root_entry_name(&router->files.root);
        if (path->text.length > name.length && path->text.data[name.length] == '/' &&
            span_equals(span_before(path->text, name.length), name))
            route.path_info = span_after(path->text, name.length);
    }
    return route;
}

static struct route route_without_root(const struct router *router, struct span target)
{
    if (!http_is_sound_path(target))
        return NONE(400);
    bool has_script = router->routing == ROUTING_WORKER || router->routing == ROUTING_FRAMEWORK;
    return has_script || router->site_version == 0 ? ENTRY : NONE(404);
}

struct route router_find(struct router *router, struct span target, uint64_t now_ms)
{
    if (atomic_load(&router->site->version) != router->site_version)
        follow_site(router);
    if (router->site->config->entry_only || router->site_version == 0)
        return route_without_root(router, target);

    struct path path;
    if (target.length > ROUTER_MAX_TARGET_BYTES)
        return NONE(414);
    if (path_parse(target, router->path, &path) < 0)
        return NONE(400);
    if (path.class == PATH_HIDDEN)
        return NONE(404);
    router->now_ms = now_ms;
    if (router->routing == ROUTING_TRADITIONAL)
        return route_traditional(router, &path);
    return router->routing == ROUTING_SPA ? route_spa(router, &path) : route_to_entry(router, &path);
}
