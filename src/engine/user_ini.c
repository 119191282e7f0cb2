#include "engine/user_ini.h"

#include <SAPI.h>
#include <php_ini.h>

struct folder {
    time_t expiry;
    HashTable settings; /* its own, over those of the folders above it */
};

/* By path. Only a folder that holds a script gets here, so clients cannot make it grow. */
static WORKER_LOCAL HashTable folders;

static void free_folder(zval *entry)
{
    struct folder *folder = Z_PTR_P(entry);
    zend_hash_destroy(&folder->settings);
    free(folder);
}

void user_ini_open(void)
{
    zend_hash_init(&folders, 0, NULL, free_folder, true);
}

void user_ini_close(void)
{
    zend_hash_destroy(&folders);
}

/* From the document root down, or only the folder's own if it lies elsewhere. `path` ends in a slash. */
static void read_files(char *path, size_t length, HashTable *settings)
{
    const char *below_root = engine_path_below_root(path);
    for (size_t end = below_root != NULL ? (size_t)(below_root - path) : length - 1; end < length; end++) {
        if (path[end] != '/')
            continue;
        path[end] = '\0';
        php_parse_user_ini_file(path, PG(user_ini_filename), settings);
        path[end] = '/';
    }
}

static HashTable *settings_of(char *path, size_t length)
{
    time_t now = (time_t)sapi_get_request_time();
    struct folder *folder = zend_hash_str_find_ptr(&folders, path, length);
    if (folder == NULL) {
        folder = zend_hash_str_add_new_ptr(&folders, path, length, pecalloc(1, sizeof(*folder), true));
        zend_hash_init(&folder->settings, 0, NULL, config_zval_dtor, true);
    }
    if (now >= folder->expiry) {
        zend_hash_clean(&folder->settings);
        read_files(path, length, &folder->settings);
        folder->expiry = now + PG(user_ini_cache_ttl);
    }
    return &folder->settings;
}

void user_ini_activate(const char *script)
{
    size_t length = (size_t)(strrchr(script, '/') + 1 - script);
    char *path = estrndup(script, length);
    php_ini_activate_per_dir_config(path, length);
    if (PG(user_ini_filename) != NULL && PG(user_ini_filename)[0] != '\0')
        php_ini_activate_config(settings_of(path, length), PHP_INI_PERDIR, PHP_INI_STAGE_HTACCESS);
    efree(path);
}
