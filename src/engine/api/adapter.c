/* What a framework's adapter needs of the server, so that it is right however the server was started. */
#include "engine/api/api.h"
#include "engine/api/signatures.h"
#include "engine/worker.h"

#include <zend_exceptions.h>

#include <unistd.h>

static char working_directory[PATH_MAX];

void api_note_working_directory(void)
{
    if (getcwd(working_directory, sizeof(working_directory)) == NULL)
        working_directory[0] = '\0';
}

static void wish(bool *wished)
{
    if (worker.stage == WORKER_BOOTSTRAPPING && !engine.setup.is_classic)
        *wished = true;
    else
        zend_throw_error(NULL, "%s() can only be called in a worker's bootstrap", get_active_function_name());
}

static ZEND_FUNCTION(forbid_overlap)
{
    ZEND_PARSE_PARAMETERS_NONE();
    wish(&worker.forbids_overlap);
}

static ZEND_FUNCTION(prefer_dynamic_pool)
{
    ZEND_PARSE_PARAMETERS_NONE();
    wish(&worker.prefers_dynamic_pool);
}

static ZEND_FUNCTION(working_directory)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_STRING(working_directory);
}

// clang-format off
const zend_function_entry api_adapter_functions[] = {
    ZEND_NS_FE("Yoke", forbid_overlap, returns_void)
    ZEND_NS_FE("Yoke", prefer_dynamic_pool, returns_void)
    ZEND_NS_FE("Yoke", working_directory, returns_string)
    ZEND_FE_END
};
// clang-format on
