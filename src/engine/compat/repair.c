#include "engine/compat/repair.h"

#include "engine/compat/frames.h"
#include "engine/compat/libphp.h"

#include <ext/standard/basic_functions.h>
#include <zend_observer.h>

static int (*collect_as_php_does)(void);
static WORKER_LOCAL unsigned collection_depth;

static int collect_cycles(void)
{
    collection_depth++;
    int count = collect_as_php_does();
    collection_depth--;
    return count;
}

void repair_startup(void)
{
    collect_as_php_does = gc_collect_cycles;
    gc_collect_cycles = collect_cycles;
}

bool repair_can_switch_requests(void)
{
    /* The file name stays set while an error handler runs for the compiler. */
    return !zend_fiber_switch_blocked() && collection_depth == 0 && CG(compiled_filename) == NULL &&
           (EG(in_autoload) == NULL || zend_hash_num_elements(EG(in_autoload)) == 0);
}

const char *repair_prepare_bailout(void)
{
    if (ZEND_OBSERVER_ENABLED)
        zend_observer_fcall_end_all();
    const zend_execute_data *transfer = frames_find_internal_call("curl_");
    return transfer != NULL && transfer != EG(current_execute_data) ? "a request died inside a cURL callback" : NULL;
}

static void reset_compiler(void)
{
    /* Otherwise the next require_once of a file that did not compile would quietly do nothing. */
    if (CG(compiled_filename) != NULL)
        zend_hash_del(&EG(included_files), CG(compiled_filename));
    zend_restore_compiled_filename(NULL);
    CG(loop_var_stack).top = 0;
    CG(delayed_oplines_stack).top = 0;
    CG(short_circuiting_opnums).top = 0;
    CG(active_op_array) = NULL;
    CG(memoized_exprs) = NULL;
    CG(current_linking_class) = NULL;
    EG(record_errors) = false;
    zend_free_recorded_errors();
}

static bool has_half_linked_class(void)
{
    zend_string *key;
    zval *entry;
    ZEND_HASH_MAP_FOREACH_STR_KEY_VAL(EG(class_table), key, entry)
    {
        /* A key that begins with NUL belongs to a declaration that has not run yet. */
        if (ZSTR_VAL(key)[0] != '\0' && !(Z_CE_P(entry)->ce_flags & (ZEND_ACC_LINKED | ZEND_ACC_ANON_CLASS)))
            return true;
    }
    ZEND_HASH_FOREACH_END();
    return false;
}

const char *repair_after_bailout(void)
{
    CG(unclean_shutdown) = false;
    gc_protect(!gc_enabled());
    while (zend_fiber_switch_blocked())
        zend_fiber_switch_unblock();
    if (EG(in_autoload) != NULL)
        zend_hash_clean(EG(in_autoload));
    EG(error_handling) = EH_NORMAL;
    EG(exception_class) = NULL;
    EG(fake_scope) = NULL;
    BG(serialize_lock) = 0;
    memset(&BG(serialize), 0, sizeof(BG(serialize)));
    memset(&BG(unserialize), 0, sizeof(BG(unserialize)));
    reset_compiler();

    if (collection_depth > 0) {
        collection_depth = 0;
        return "a request died inside the cycle collector";
    }
    return has_half_linked_class() ? "a request died while a class was being declared" : NULL;
}
