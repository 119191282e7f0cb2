/* What one event loop knows of the files in the root, and of those that are not there. */
#pragma once

#include "base/list.h"
#include "gateway/content.h"
#include "gateway/files/mime.h"
#include "gateway/files/root.h"
#include "gateway/stats.h"
#include "http/syntax.h"

/* How long the disk is taken not to have changed. */
#define FILE_CACHE_TRUST_MS 500
#define FILE_CACHE_BUCKETS 8192

struct file {
    enum file_kind kind;

    /* Of a plain file. */
    struct content *content;
    struct span type;
    bool is_compressible;
    struct span tag; /* follows "W/" in `weak_tag` */
    char weak_tag[48];
    time_t modified;
    char modified_text[HTTP_DATE_LENGTH];

    struct file *next_in_bucket;
    struct list by_use;
    struct list by_opening; /* while its content has a descriptor */
    struct stat status;
    bool is_settled; /* it was old enough for any later change to show in its times */
    uint64_t checked_ms;
    size_t weight;
    size_t path_length;
    char path[];
};

struct file_cache {
    struct root root;
    const struct mime_table *types;
    struct gateway_stats *stats;
    size_t max_weight;
    size_t weight;
    size_t count;
    size_t open_count;
    struct list by_use;
    struct list by_opening;
    uint64_t seed;
    uint64_t warnings_since_ms;
    unsigned warnings;
    struct file *buckets[FILE_CACHE_BUCKETS];
};

/* `cache` must be all zeros. It has no root yet. */
void file_cache_init(struct file_cache *cache, const struct mime_table *types, struct gateway_stats *stats,
                     size_t max_bytes);
void file_cache_set_root(struct file_cache *cache, const struct root *root);
void file_cache_free(struct file_cache *cache);

/* As root_find(). The file is the cache's, and lasts until the next call. NULL: the lookup failed, and was logged. */
struct file *file_cache_find(struct file_cache *cache, struct span path, uint64_t now_ms);

/* Call when a file's content may have gained a compressed copy. */
void file_cache_weigh(struct file_cache *cache, struct file *file);

/* Closes descriptors that are of no more use. Returns when to call it again, or UINT64_MAX. */
uint64_t file_cache_trim(struct file_cache *cache, uint64_t now_ms);
