/*
 * Ini settings. PHP lists those that were changed, each with the value to go back to. Here that value is the
 * bootstrap's, and a parked request's changes are taken off the worker and replayed when it resumes.
 */
#include "engine/compat/libphp.h"
#include "engine/errors.h"
#include "engine/recycle.h"
#include "engine/state/keep.h"
#include "engine/state/kinds.h"

struct change {
    zend_ini_entry *entry;
    zend_string *value;
    uint8_t modifiable;
};

struct saved {
    struct change *changes;
    size_t count;
};

/* The settings whose baseline is not php.ini's, each with what PHP must go back to when the worker ends. */
static WORKER_LOCAL HashTable promoted;
static WORKER_LOCAL int baseline_error_reporting;

static bool is_named(const zend_ini_entry *entry, const char *name)
{
    return strcmp(ZSTR_VAL(entry->name), name) == 0;
}

/* There is one heap, so these go back with the last request in flight. */
static const char *const heap_settings[] = {"memory_hard_limit_percent", "memory_limit"};

static bool stays_on_worker(const zend_ini_entry *entry)
{
    return is_named(entry, heap_settings[0]) || is_named(entry, heap_settings[1]);
}

/* These only name a callback, which is among the cells of another kind. Their handlers would drop or refuse it. */
static bool names_a_callback(const zend_ini_entry *entry)
{
    return is_named(entry, "session.save_handler") || is_named(entry, "assert.callback");
}

static bool is_kept(const zend_ini_entry *entry)
{
    return keep_includes(span_of_string(entry->name));
}

/* This stage lets a handler store any value that it once accepted, without the checks meant for scripts. */
static bool apply(zend_ini_entry *entry, zend_string *value)
{
    return entry->on_modify == NULL || names_a_callback(entry) ||
           entry->on_modify(entry, value, entry->mh_arg1, entry->mh_arg2, entry->mh_arg3, ZEND_INI_STAGE_DEACTIVATE) ==
               SUCCESS;
}

/* Newer releases resolve relative paths once, when the script sets them. A replay must not do it anew. */
static void pin_open_basedir(zend_ini_entry *entry)
{
    if (!is_named(entry, "open_basedir") || PG(open_basedir) == NULL || entry->value == entry->orig_value)
        return;
    zend_string *resolved = zend_string_init(PG(open_basedir), strlen(PG(open_basedir)), false);
    apply(entry, resolved);
    zend_string_release(entry->value);
    entry->value = resolved;
}

static void mark_unchanged(zend_ini_entry *entry)
{
    entry->modified = false;
    entry->orig_value = NULL;
    zend_hash_del(EG(modified_ini_directives), entry->name);
}

static void mark_changed(zend_ini_entry *entry, zend_string *original, uint8_t modifiable)
{
    entry->modified = true;
    entry->orig_value = original;
    entry->orig_modifiable = modifiable;
    zend_hash_add_ptr(EG(modified_ini_directives), entry->name, entry);
}

static void promote(zend_ini_entry *entry)
{
    pin_open_basedir(entry);
    struct change original = {entry, entry->orig_value, entry->orig_modifiable};
    if (entry->value != entry->orig_value &&
        zend_hash_add_mem(&promoted, entry->name, &original, sizeof(original)) == NULL && entry->orig_value != NULL)
        zend_string_release(entry->orig_value);
    if (is_named(entry, "error_reporting") && entry->value != entry->orig_value)
        baseline_error_reporting = (int)ZEND_ATOL(ZSTR_VAL(entry->value));
    mark_unchanged(entry);
}

/* What its handler wrote to the cells of other kinds has left with the request, so it is written again. */
static void keep(zend_ini_entry *entry)
{
    /* That handler writes nothing lasting to a cell, but would clear a timezone that is kept too. */
    bool needs_replay = entry->value != entry->orig_value && !is_named(entry, "date.timezone");
    promote(entry);
    if (needs_replay) {
        state_refresh_cells();
        apply(entry, entry->value);
        state_adopt_cells();
    }
}

/*
 * Puts the baseline back. Returns the request's value, which is the caller's, unless that was the baseline too. If the
 * handler refuses, it may still point to the request's value, which then stays until a later attempt succeeds.
 */
static struct change undo(zend_ini_entry *entry)
{
    pin_open_basedir(entry);
    struct change change = {entry->value != entry->orig_value ? entry : NULL, entry->value, entry->modifiable};
    if (change.entry != NULL && !apply(entry, entry->orig_value))
        return (struct change){0};
    entry->value = entry->orig_value;
    entry->modifiable = entry->orig_modifiable;
    mark_unchanged(entry);
    return change;
}

static void redo(const struct change *change)
{
    zend_ini_entry *entry = change->entry;
    if (entry->modified || !apply(entry, change->value)) {
        zend_string_release(change->value);
        return;
    }
    mark_changed(entry, entry->value, entry->modifiable);
    entry->value = change->value;
    entry->modifiable = change->modifiable;
}

static void free_change(zval *entry)
{
    efree(Z_PTR_P(entry));
}

static bool adopt(void)
{
    zend_hash_init(&promoted, 0, NULL, free_change, false);
    if (EG(modified_ini_directives) == NULL) {
        ALLOC_HASHTABLE(EG(modified_ini_directives));
        zend_hash_init(EG(modified_ini_directives), 0, NULL, NULL, false);
    }
    baseline_error_reporting = EG(error_reporting);
    zend_ini_entry *entry;
    ZEND_HASH_MAP_FOREACH_PTR(EG(modified_ini_directives), entry)
    {
        promote(entry);
    }
    ZEND_HASH_FOREACH_END();
    return true;
}

static void begin(void)
{
    EG(error_reporting) = baseline_error_reporting;
}

static void suspend(void *room)
{
    struct saved *saved = room;
    uint32_t count = zend_hash_num_elements(EG(modified_ini_directives));
    *saved = (struct saved){0};
    if (count == 0)
        return;
    saved->changes = pemalloc(count * sizeof(struct change), true);
    struct error_silence silence = errors_silence();
    zend_ini_entry *entry;
    ZEND_HASH_MAP_FOREACH_PTR(EG(modified_ini_directives), entry)
    {
        if (is_kept(entry)) {
            keep(entry);
        } else if (!stays_on_worker(entry)) {
            saved->changes[saved->count] = undo(entry);
            saved->count += saved->changes[saved->count].entry != NULL;
        }
    }
    ZEND_HASH_FOREACH_END();
    errors_unsilence(silence);
    if (saved->count > 0)
        state_refresh_cells();
}

static void resume(void *room)
{
    struct saved *saved = room;
    if (saved->changes == NULL)
        return;
    struct error_silence silence = errors_silence();
    for (size_t i = 0; i < saved->count; i++)
        redo(&saved->changes[i]);
    errors_unsilence(silence);
    free(saved->changes);
}

static void finish(void)
{
    if (zend_hash_num_elements(EG(modified_ini_directives)) == 0 ||
        worker.in_flight > request_is_in_flight(current_request))
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(heap_settings); i++) {
        zend_ini_entry *entry = libphp_ini_entry(heap_settings[i]);
        if (entry == NULL || !entry->modified || is_kept(entry))
            continue;
        if (is_named(entry, "memory_limit"))
            recycle_reapply_memory_limit();
        struct change change = undo(entry);
        if (change.entry != NULL)
            zend_string_release(change.value);
    }
}

static void end(void)
{
    if (zend_hash_num_elements(EG(modified_ini_directives)) == 0)
        return;
    struct saved saved;
    suspend(&saved);
    for (size_t i = 0; i < saved.count; i++)
        zend_string_release(saved.changes[i].value);
    free(saved.changes);
}

static void restore(void)
{
    begin();
    struct change *original;
    ZEND_HASH_MAP_FOREACH_PTR(&promoted, original)
    {
        mark_changed(original->entry, original->value, original->modifiable);
    }
    ZEND_HASH_FOREACH_END();
    zend_hash_destroy(&promoted);
}

const struct state_kind state_ini = {
    .name = "ini",
    .saved_size = sizeof(struct saved),
    .adopt = adopt,
    .begin = begin,
    .suspend = suspend,
    .resume = resume,
    .finish = finish,
    .end = end,
    .restore = restore,
};
