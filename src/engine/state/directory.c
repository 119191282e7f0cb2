/* The working directory. */
#include "engine/compat/libphp.h"
#include "engine/errors.h"
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

#include <sched.h>

static zif_handler php_chdir_function;

static WORKER_LOCAL zval baseline;
static WORKER_LOCAL bool has_moved;

/* Thread-safe PHP only pretends to move, which libraries and the children of proc_open() would not notice. */
void directory_move_thread(void)
{
#ifdef ZTS
    char path[MAXPATHLEN];
    if (VCWD_GETCWD(path, sizeof(path)) != NULL && unshare(CLONE_FS) == 0)
        (void)!chdir(path);
#endif
}

static ZEND_NAMED_FUNCTION(change_directory)
{
    php_chdir_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    directory_move_thread();
    if (current_request != NULL && !errors_are_silenced())
        has_moved = true;
}

static void startup(void)
{
    php_chdir_function = function_hook("chdir", change_directory);
}

static void read_directory(zval *path)
{
    char buffer[MAXPATHLEN];
    ZVAL_STRING(path, VCWD_GETCWD(buffer, sizeof(buffer)) != NULL ? buffer : "/");
}

/* Through PHP's own function, because OPcache watches it. The script was allowed there, or else the bootstrap was. */
static void move_to(zval *path)
{
    char *allowed = PG(open_basedir);
    PG(open_basedir) = NULL;
    libphp_call("chdir", path, NULL);
    PG(open_basedir) = allowed;
}

static bool adopt(void)
{
    directory_move_thread();
    read_directory(&baseline);
    STATE_TRACK_ZEROED(has_moved);
    return true;
}

static void suspend(void *saved)
{
    if (has_moved) {
        read_directory(saved);
        move_to(&baseline);
    }
}

static void resume(void *saved)
{
    if (has_moved) {
        move_to(saved);
        zval_ptr_dtor(saved);
    }
}

static void end(void)
{
    if (has_moved)
        move_to(&baseline);
}

static void restore(void)
{
    zval_ptr_dtor(&baseline);
}

const struct state_kind state_directory = {
    .name = "directory",
    .is_keepable = true,
    .saved_size = sizeof(zval),
    .startup = startup,
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = end,
    .restore = restore,
};
