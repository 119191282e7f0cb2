/* What the event loops share of the application's files: the media types, and the root of the generation that serves.
 */
#pragma once

#include "config/config.h"
#include "gateway/files/mime.h"
#include "gateway/files/root.h"

#include <pthread.h>
#include <stdatomic.h>

struct site {
    const struct config *config;
    struct mime_table types;
    _Atomic uint64_t version; /* 0 until there is a root */
    pthread_mutex_t lock;
    struct root root;
};

int site_init(struct site *site, const struct config *config);
void site_free(struct site *site);

/* Takes real paths. `entry_file` is empty if there is none. Each loop follows with its next request. */
void site_move(struct site *site, const char *document_root, const char *entry_file);
