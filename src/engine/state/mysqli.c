/* What mysqli_report() sets and mysqli_connect_error() returns. */
#include "engine/compat/libphp.h"
#include "engine/state/kinds.h"

/* In mysqli's variables, these lie between those of two ini settings. */
struct reporting {
    zend_long error_number;
    char *error_message;
    zend_long mode;
};

static WORKER_LOCAL struct reporting *reporting;

static bool adopt(void)
{
    const zend_ini_entry *before = libphp_ini_entry("mysqli.local_infile_directory");
    const zend_ini_entry *after = libphp_ini_entry("mysqli.rollback_on_cached_plink");
    if (before == NULL || after == NULL ||
        (size_t)after->mh_arg1 != (size_t)before->mh_arg1 + sizeof(char *) + sizeof(*reporting))
        return false;
    reporting = (struct reporting *)(libphp_ini_globals(after) + (size_t)after->mh_arg1) - 1;
    STATE_TRACK(*reporting);
    *reporting = (struct reporting){.mode = reporting->mode};
    return true;
}

static void end(void)
{
    if (reporting->error_message != NULL)
        efree(reporting->error_message);
}

const struct state_kind state_mysqli = {.name = "mysqli", .is_keepable = true, .adopt = adopt, .end = end};
