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
static WORKER_LOCAL bool is_undoing;

static bool is_named(const zend_ini_entry *entry, const char *name)
{
    return strcmp(ZSTR_VAL(entry->name), name) == 0;
}

/* There is one heap, and replaying assert.callback would drop the callback. They go back with the last in flight. */
static bool stays_on_worker(const zend_ini_entry *entry)
{
    return is_named(entry, "memory_limit") || is_named(entry, "memory_hard_limit_percent") ||
           is_named(entry, "assert.callback");
}

static bool is_kept(const zend_ini_entry *entry)
{
    /* The name of a handler is of no use without the handler. */
    if (is_named(entry, "session.save_handler"))
        return keep_includes(SPAN("session_handler"));
    return keep_includes((struct span){ZSTR_VAL(entry->name), ZSTR_LEN(entry->name)});
}

/* This stage lets a handler store any value that it once accepted, without the checks meant for scripts. */
static void apply(zend_ini_entry *entry, zend_string *value)
{
    /* That handler refuses "user", and its effect is among the session's cells. */
    if (entry->on_modify != NULL && !is_named(entry, "session.save_handler"))
        entry->on_modify(entry, value, entry->mh_arg1, entry->mh_arg2, entry->mh_arg3, ZEND_INI_STAGE_DEACTIVATE);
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

/* Puts the baseline back. Returns the request's value, which is the caller's, unless that was the baseline too. */
static struct change undo(zend_ini_entry *entry)
{
    pin_open_basedir(entry);
    struct change change = {entry->value != entry->orig_value ? entry : NULL, entry->value, entry->modifiable};
    entry->value = entry->orig_value;
    entry->modifiable = entry->orig_modifiable;
    mark_unchanged(entry);
    if (change.entry != NULL)
        apply(entry, entry->value);
    return change;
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
            promote(entry);
        } else if (!stays_on_worker(entry)) {
            saved->changes[saved->count] = undo(entry);
            saved->count += saved->changes[saved->count].entry != NULL;
        }
    }
    ZEND_HASH_FOREACH_END();
    errors_unsilence(silence);
}

static void resume(void *room)
{
    struct saved *saved = room;
    if (saved->changes == NULL)
        return;
    struct error_silence silence = errors_silence();
    for (struct change *change = saved->changes; change < saved->changes + saved->count; change++) {
        mark_changed(change->entry, change->entry->value, change->entry->modifiable);
        change->entry->value = change->value;
        change->entry->modifiable = change->modifiable;
        apply(change->entry, change->value);
    }
    errors_unsilence(silence);
    free(saved->changes);
}

static void discard(zend_ini_entry *entry)
{
    struct change change = undo(entry);
    if (change.entry != NULL)
        zend_string_release(change.value);
}

static zend_ini_entry *first_that_stays(void)
{
    zend_ini_entry *entry;
    ZEND_HASH_MAP_FOREACH_PTR(EG(modified_ini_directives), entry)
    {
        if (stays_on_worker(entry) && !is_kept(entry))
            return entry;
    }
    ZEND_HASH_FOREACH_END();
    return NULL;
}

/* Dropping assert.callback can run a destructor, which can change settings again, or die. */
static void finish(void)
{
    if (zend_hash_num_elements(EG(modified_ini_directives)) == 0 || worker.in_flight > (current_request->chore == NULL))
        return;
    current_request->no_park_depth++;
    for (zend_ini_entry *entry; EG(exception) == NULL && (entry = first_that_stays()) != NULL;) {
        if (is_named(entry, "memory_limit"))
            recycle_reapply_memory_limit();
        is_undoing = true;
        discard(entry);
        is_undoing = false;
    }
    current_request->no_park_depth--;
}

static void end(void)
{
    if (UNEXPECTED(is_undoing)) {
        is_undoing = false;
        recycle_now("a request was ended while an ini setting was being put back");
    }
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
