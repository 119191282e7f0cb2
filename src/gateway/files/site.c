#include "gateway/files/site.h"

int site_init(struct site *site, const struct config *config)
{
    *site = (struct site){.config = config};
    pthread_mutex_init(&site->lock, NULL);
    return config->document_root == NULL || config->entry_only ? 0 : mime_load(&site->types, CONFIG_MIME_TYPES);
}

void site_free(struct site *site)
{
    mime_free(&site->types);
    root_free(&site->root);
}

void site_move(struct site *site, const char *document_root, const char *entry_file)
{
    struct root root;
    root_init(&root, document_root, entry_file, site->config->entry_only ? NULL : site->config->symlink_allow_paths);
    pthread_mutex_lock(&site->lock);
    root_free(&site->root);
    site->root = root;
    atomic_fetch_add(&site->version, 1);
    pthread_mutex_unlock(&site->lock);
}
