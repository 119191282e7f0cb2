#include "engine/compat/opcache.h"

#include "engine/compat/libphp.h"
#include "engine/worker.h"

#include <SAPI.h>

#include <fcntl.h>
#include <sys/stat.h>

/* Both lie well inside OPcache's variables, which end in a buffer of many kilobytes. */
#define FLAG_SEARCH_BYTES 32
#define TIME_SEARCH_BYTES 1024

/* PHP opens few descriptors as it starts, and gets the lowest free ones. */
#define DESCRIPTOR_SEARCH_END (CONTROL_FIRST_LOOP_BELL_FD + CHANNEL_MAX_LOOPS + 64)
/* The byte of the lock file on which each process that uses the cache holds a read lock. */
#define IN_USE_LOCK_BYTE 1

static WORKER_LOCAL bool is_running;
static WORKER_LOCAL bool has_asked_for_reload;
static WORKER_LOCAL bool *enabled_flags[FLAG_SEARCH_BYTES + 1];
static WORKER_LOCAL time_t *request_time;

void opcache_disguise_sapi(void)
{
    /* Of the names it knows, the one that nothing else acts on. */
    sapi_module.name = "fuzzer";
}

static bool is_enabled(void)
{
    const zend_ini_entry *entry = libphp_ini_entry("opcache.enable");
    return entry != NULL && entry->value != NULL && zend_ini_parse_bool(entry->value);
}

/*
 * A starting worker restarts the cache if no *other process* holds that lock, which on threads would pull the cache
 * from under their code. A lock that belongs to the open file counts as another's for everyone.
 */
static bool pin_cache(void)
{
    bool is_pinned = false;
    for (int descriptor = CONTROL_MEMORY_FD; descriptor < DESCRIPTOR_SEARCH_END; descriptor++) {
        struct stat status;
        struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = IN_USE_LOCK_BYTE, .l_len = 1};
        if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0 && status.st_size == 0)
            is_pinned |= fcntl(descriptor, F_OFD_SETLK, &lock) == 0;
    }
    return is_pinned;
}

void opcache_startup(void)
{
    if (!is_enabled() || pin_cache() || INI_BOOL("opcache.file_cache_only"))
        return;
#ifdef ZTS
    engine_refuse_to_start("OPcache's lock file was not found, so a restart of the cache could corrupt running "
                           "threads. Set opcache.enable=0, or use a PHP that is not thread-safe.");
#endif
}

/* Switches it off once, sees which flags change, and sets them again. */
static void find_enabled_flags(zend_ini_entry *entry, bool *flags)
{
    bool before[FLAG_SEARCH_BYTES];
    memcpy(before, flags, sizeof(before));
    entry->on_modify(entry, ZSTR_CHAR('0'), entry->mh_arg1, entry->mh_arg2, entry->mh_arg3, ZEND_INI_STAGE_RUNTIME);
    for (size_t i = 0, found = 0; i < FLAG_SEARCH_BYTES; i++) {
        if (memcmp(&flags[i], &before[i], 1) != 0)
            enabled_flags[found++] = &flags[i];
    }
    memcpy(flags, before, sizeof(before));
}

static time_t *find_request_time(time_t *words)
{
    for (size_t i = 0; i < TIME_SEARCH_BYTES / sizeof(time_t); i++) {
        if (words[i] == (time_t)sapi_get_request_time())
            return &words[i];
    }
    return NULL;
}

static void force_to_zero(const char *name)
{
    zend_alter_ini_entry(libphp_ini_entry(name)->name, ZSTR_CHAR('0'), ZEND_INI_SYSTEM, ZEND_INI_STAGE_RUNTIME);
}

void opcache_prepare_worker(void)
{
    is_running = is_enabled();
    if (!is_running)
        return;
    zend_ini_entry *entry = libphp_ini_entry("opcache.enable");
    char *globals = libphp_ini_globals(entry);
    find_enabled_flags(entry, (bool *)globals);
    request_time = find_request_time((time_t *)globals);
    if (request_time == NULL) {
        /* Slower, and right without knowing the time. */
        force_to_zero("opcache.revalidate_freq");
        force_to_zero("opcache.file_update_protection");
    }
}

void opcache_prepare_classic_worker(void)
{
    is_running = is_enabled();
}

bool *opcache_enabled_flag(size_t index)
{
    return enabled_flags[index];
}

void opcache_set_time(time_t now)
{
    if (request_time != NULL)
        *request_time = now;
}

void opcache_check_restart(void)
{
    if (!is_running || has_asked_for_reload)
        return;
    zval with_scripts;
    zval status;
    ZVAL_FALSE(&with_scripts);
    /* opcache.restrict_api admits scripts whose path begins with its value. */
    char *script = SG(request_info).path_translated;
    SG(request_info).path_translated = (char *)INI_STR("opcache.restrict_api");
    libphp_call("opcache_get_status", &with_scripts, &status);
    SG(request_info).path_translated = script;

    zval *pending =
        Z_TYPE(status) == IS_ARRAY ? zend_hash_str_find(Z_ARRVAL(status), ZEND_STRL("restart_pending")) : NULL;
    has_asked_for_reload = pending != NULL && Z_TYPE_P(pending) == IS_TRUE;
    if (has_asked_for_reload)
        worker_tell((struct control_message){.kind = CONTROL_WANT_RELOAD});
    zval_ptr_dtor(&status);
}
