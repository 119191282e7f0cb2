#include "base/version.h"
#include "engine/api/api.h"
#include "engine/compat/opcache.h"
#include "engine/deadline.h"
#include "engine/errors.h"
#include "engine/tasks/exceptions.h"

static PHP_MINIT_FUNCTION(oxphp_sapi)
{
    const zend_function_entry *const groups[] = {api_worker_functions, api_request_functions, api_response_functions,
                                                 api_async_functions, api_adapter_functions};
    for (size_t i = 0; i < ARRAY_LENGTH(groups); i++) {
        if (zend_register_functions(NULL, groups[i], NULL, type) == FAILURE)
            return FAILURE;
    }
    api_register_worker_classes();
    async_register_exceptions();
    api_register_pool_classes();
    api_note_working_directory();
    deadline_startup();
    errors_startup();
    opcache_disguise_sapi();
    return SUCCESS;
}

zend_module_entry api_module = {
    STANDARD_MODULE_HEADER,     "oxphp_sapi", NULL, PHP_MINIT(oxphp_sapi), NULL, NULL, NULL, NULL, yoke_version,
    STANDARD_MODULE_PROPERTIES,
};
