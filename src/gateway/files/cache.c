#include "gateway/files/cache.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Up to here, one write from memory is cheaper than a write and a sendfile(). */
#define IN_MEMORY_BYTES ((off_t)32 * 1024)
#define MAX_OPEN_FILES 32
/* The coarsest times that file systems keep. */
#define SETTLING_SECONDS 2
#define WARNING_INTERVAL_MS 10000
#define WARNINGS_PER_INTERVAL 10

void file_cache_init(struct file_cache *cache, const struct mime_table *types, struct gateway_stats *stats,
                     size_t max_bytes)
{
    cache->types = types;
    cache->stats = stats;
    cache->max_weight = max_bytes;
    cache->seed = (uint64_t)arc4random() << 32 | arc4random();
    list_init(&cache->by_use);
    list_init(&cache->by_opening);
}

static struct span path_of(const struct file *file)
{
    return (struct span){file->path, file->path_length};
}

/* The place that points to the path's file, or where it would be added. */
static struct file **place_of(struct file_cache *cache, struct span path)
{
    uint64_t hash = cache->seed;
    for (size_t i = 0; i < path.length; i++) {
        hash = (hash ^ (unsigned char)path.data[i]) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    struct file **place = &cache->buckets[hash % FILE_CACHE_BUCKETS];
    while (*place != NULL && !span_equals(path_of(*place), path))
        place = &(*place)->next_in_bucket;
    return place;
}

/* The descriptor stays open for as long as responses use it. */
static void let_descriptor_go(struct file_cache *cache, struct file *file)
{
    if (list_is_empty(&file->by_opening))
        return;
    list_remove(&file->by_opening);
    cache->open_count--;
    content_end_reading(file->content);
}

static void forget(struct file_cache *cache, struct file *file)
{
    *place_of(cache, path_of(file)) = file->next_in_bucket;
    let_descriptor_go(cache, file);
    list_remove(&file->by_use);
    cache->count--;
    cache->weight -= file->weight;
    content_release(file->content);
    free(file);
}

void file_cache_free(struct file_cache *cache)
{
    for (struct list *link = cache->by_use.next; link != &cache->by_use;) {
        struct file *file = CONTAINER_OF(link, struct file, by_use);
        link = link->next;
        forget(cache, file);
    }
    root_free(&cache->root);
}

void file_cache_set_root(struct file_cache *cache, const struct root *root)
{
    file_cache_free(cache);
    root_copy(&cache->root, root);
}

void file_cache_weigh(struct file_cache *cache, struct file *file)
{
    cache->weight -= file->weight;
    file->weight = sizeof(*file) + file->path_length + (file->content != NULL ? content_weight(file->content) : 0);
    cache->weight += file->weight;
    for (struct list *link = cache->by_use.next;
         link != &file->by_use && (cache->weight > cache->max_weight || cache->count > FILE_CACHE_BUCKETS);) {
        struct file *oldest = CONTAINER_OF(link, struct file, by_use);
        link = link->next;
        forget(cache, oldest);
    }
}

uint64_t file_cache_trim(struct file_cache *cache, uint64_t now_ms)
{
    while (!list_is_empty(&cache->by_opening)) {
        struct file *file = CONTAINER_OF(cache->by_opening.next, struct file, by_opening);
        if (cache->open_count <= MAX_OPEN_FILES && file->checked_ms + FILE_CACHE_TRUST_MS > now_ms)
            return file->checked_ms + FILE_CACHE_TRUST_MS;
        let_descriptor_go(cache, file);
    }
    return UINT64_MAX;
}

static bool may_warn(struct file_cache *cache, uint64_t now_ms)
{
    if (now_ms - cache->warnings_since_ms >= WARNING_INTERVAL_MS) {
        cache->warnings_since_ms = now_ms;
        cache->warnings = 0;
    }
    return cache->warnings++ < WARNINGS_PER_INTERVAL;
}

static void warn_of_refusal(struct file_cache *cache, struct span path, const struct finding *finding, uint64_t now_ms)
{
    if (finding->kind == FILE_ESCAPED && may_warn(cache, now_ms))
        log_warn("Refused a symbolic link that leads out of the document root or to a dot path. To serve it, add the "
                 "target or a folder above it to SYMLINK_ALLOW_PATHS",
                 LOG_SPAN("path", path), LOG_TEXT("target", finding->location));
    else if (finding->kind == FILE_UNREADABLE && may_warn(cache, now_ms))
        log_warn("A static file cannot be read by the user that Yoke runs as", LOG_TEXT("path", finding->location),
                 LOG_NUMBER("uid", geteuid()));
}

static uint64_t nanoseconds_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static bool is_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           nanoseconds_of(a->st_mtim) == nanoseconds_of(b->st_mtim) &&
           nanoseconds_of(a->st_ctim) == nanoseconds_of(b->st_ctim);
}

/* Takes the descriptor. */
static struct content *load(const struct finding *finding)
{
    size_t size = (size_t)finding->status.st_size;
    if (finding->status.st_size > IN_MEMORY_BYTES)
        return content_of_file(finding->descriptor, size);
    struct content *content = content_create(size);
    ssize_t count = content != NULL ? pread(finding->descriptor, content->bytes, size, 0) : -1;
    close(finding->descriptor);
    if (count < 0) {
        content_release(content);
        return NULL;
    }
    content->size = (uint64_t)count;
    return content;
}

static void describe(const struct file_cache *cache, struct file *file)
{
    file->type = mime_type_of(cache->types, file->path_length > 0 ? path_of(file) : span_of(cache->root.entry_file));
    file->is_compressible = coding_suits(file->type, file->content->size);
    int length = snprintf(file->weak_tag, sizeof(file->weak_tag), "W/\"%" PRIu64 "-%" PRIx64 "\"", file->content->size,
                          nanoseconds_of(file->status.st_mtim));
    file->tag = (struct span){file->weak_tag + 2, (size_t)length - 2};
    /* A date in the future would make the next version look older. */
    time_t now = time(NULL);
    file->modified = file->status.st_mtime < 0 ? 0 : file->status.st_mtime < now ? file->status.st_mtime : now;
    http_date_format(file->modified_text, file->modified);
    file->is_settled = file->status.st_ctime + SETTLING_SECONDS < now;
}

static struct file *add(struct file_cache *cache, struct span path, const struct finding *finding)
{
    struct content *content = finding->kind == FILE_PLAIN ? load(finding) : NULL;
    struct file *file = content != NULL || finding->kind != FILE_PLAIN ? malloc(sizeof(*file) + path.length) : NULL;
    if (file == NULL) {
        content_release(content);
        return NULL;
    }
    *file =
        (struct file){.kind = finding->kind, .content = content, .status = finding->status, .path_length = path.length};
    memcpy(file->path, path.data, path.length);
    if (content != NULL)
        describe(cache, file);
    list_init(&file->by_opening);
    list_append(&cache->by_use, &file->by_use);
    *place_of(cache, path) = file;
    cache->count++;
    file_cache_weigh(cache, file);
    return file;
}

static bool is_on_disk(const struct file *file)
{
    return file->content != NULL && !file->content->is_in_memory;
}

/* Keeps what is known of an unchanged file, above all its compressed copies. */
static struct file *renew(struct file_cache *cache, struct file *file, struct span path, const struct finding *finding)
{
    if (file != NULL && file->is_settled && finding->kind == FILE_PLAIN &&
        is_same_version(&file->status, &finding->status)) {
        let_descriptor_go(cache, file);
        content_reopen(file->content, finding->descriptor);
        return file;
    }
    if (file != NULL)
        forget(cache, file);
    return add(cache, path, finding);
}

static struct file *look_up(struct file_cache *cache, struct file *known, struct span path, uint64_t now_ms)
{
    struct finding finding;
    int error = root_find(&cache->root, path, &finding);
    if ((error == -EMFILE || error == -ENFILE) && cache->open_count > 0) {
        file_cache_trim(cache, UINT64_MAX);
        error = root_find(&cache->root, path, &finding);
    }
    if (error == 0 && (known == NULL || known->kind != finding.kind))
        warn_of_refusal(cache, path, &finding, now_ms);
    struct file *file = error == 0 ? renew(cache, known, path, &finding) : NULL;
    if (file == NULL) {
        if (may_warn(cache, now_ms))
            log_warn("Cannot look up a file", LOG_SPAN("path", path),
                     LOG_TEXT("error", strerror(error < 0 ? -error : errno)));
        return NULL;
    }
    file->checked_ms = now_ms;
    if (is_on_disk(file)) {
        content_begin_reading(file->content);
        list_append(&cache->by_opening, &file->by_opening);
        cache->open_count++;
        file_cache_trim(cache, now_ms);
    }
    return file;
}

/* A file that is sent from the disk is asked each time, or one that is rewritten in place would get a wrong length. */
static bool is_current(const struct file *file, uint64_t now_ms)
{
    struct stat status;
    return now_ms < file->checked_ms + FILE_CACHE_TRUST_MS &&
           (!is_on_disk(file) || (!list_is_empty(&file->by_opening) && fstat(file->content->descriptor, &status) == 0 &&
                                  is_same_version(&file->status, &status)));
}

struct file *file_cache_find(struct file_cache *cache, struct span path, uint64_t now_ms)
{
    struct file *file = *place_of(cache, path);
    if (file != NULL) {
        list_remove(&file->by_use);
        list_append(&cache->by_use, &file->by_use);
    }
    bool is_hit = file != NULL && is_current(file, now_ms);
    counter_add(is_hit ? &cache->stats->static_cache_hits : &cache->stats->static_cache_misses, 1);
    return is_hit ? file : look_up(cache, file, path, now_ms);
}
