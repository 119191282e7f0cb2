#include "engine/compat/repair.h"

#include "engine/compat/frames.h"
#include "engine/compat/libphp.h"

#include <ext/standard/basic_functions.h>
#include <zend_observer.h>

static int (*collect_as_php_does)(void);
static zend_ast_process_t next_ast_process;
static WORKER_LOCAL unsigned collection_depth;
static WORKER_LOCAL uint32_t declarations_before_compiling;

static uint32_t count_declarations(void)
{
    return zend_hash_num_elements(CG(function_table)) + zend_hash_num_elements(CG(class_table));
}

static void on_parsed(zend_ast *tree)
{
    declarations_before_compiling = count_declarations();
    if (next_ast_process != NULL)
        next_ast_process(tree);
}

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
    next_ast_process = zend_ast_process;
    zend_ast_process = on_parsed;
}

bool repair_can_switch_requests(void)
{
    /* The file name stays set while an error handler runs for the compiler. */
    return !zend_fiber_switch_blocked() && collection_depth == 0 && CG(compiled_filename) == NULL &&
           (EG(in_autoload) == NULL || zend_hash_num_elements(EG(in_autoload)) == 0);
}

/* These mark each array and object that they are inside, and later calls would take the marks for recursion. */
static bool is_walking_a_value(void)
{
    static const char *const walkers[] = {"json_encode", "var_dump", "var_export", "print_r", "http_build_query"};
    for (size_t i = 0; i < ARRAY_LENGTH(walkers); i++) {
        if (frames_find_internal_call(walkers[i]) != NULL)
            return true;
    }
    return false;
}

const char *repair_prepare_bailout(void)
{
    if (ZEND_OBSERVER_ENABLED)
        zend_observer_fcall_end_all();
    if (frames_find_internal_call("curl_") != NULL)
        return "a request died inside a cURL callback";
    /* They would be declared twice by the next attempt, and the last may be a function without an end. */
    if (CG(active_op_array) != NULL && count_declarations() != declarations_before_compiling)
        return "a file that failed to compile left declarations behind";
    return is_walking_a_value() ? "a request died while a value was being encoded or dumped" : NULL;
}

static void reset_compiler(void)
{
    /* Otherwise the next require_once of a file that did not compile would quietly do nothing. */
    if (CG(compiled_filename) != NULL)
        zend_hash_del(&EG(included_files), CG(compiled_filename));
    zend_restore_compiled_filename(NULL);
    if (CG(ast_arena) != NULL)
        zend_arena_destroy(CG(ast_arena));
    CG(ast_arena) = NULL;
    CG(ast) = NULL;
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
        uint32_t flags = Z_CE_P(entry)->ce_flags;
        /* An anonymous class, or one whose key begins with NUL, is in the table before its declaration runs. */
        bool has_begun = flags & ZEND_ACC_ANON_CLASS ? flags & (ZEND_ACC_RESOLVED_PARENT | ZEND_ACC_RESOLVED_INTERFACES)
                                                     : ZSTR_VAL(key)[0] != '\0';
        if (has_begun && !(flags & ZEND_ACC_LINKED))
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
    EG(filename_override) = NULL;
    EG(lineno_override) = -1;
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
