/* OxPHP\Server\Worker, and the functions that are older names for the same. */
#include "base/version.h"
#include "engine/api/api.h"
#include "engine/api/signatures.h"
#include "engine/recycle.h"

#include <ext/spl/spl_exceptions.h>
#include <zend_exceptions.h>

static zend_class_entry *worker_class;
static zend_class_entry *invalid_context_class;
static zend_object_handlers worker_handlers;

static WORKER_LOCAL zend_object *instance;

void api_forget_worker_instance(void)
{
    instance = NULL;
}

static bool is_in_worker_mode(void)
{
    return worker.stage != WORKER_ABSENT && !engine.setup.is_classic;
}

static void serve(INTERNAL_FUNCTION_PARAMETERS)
{
    zend_fcall_info handler;
    zend_fcall_info_cache cache;
    ZEND_PARSE_PARAMETERS_START(1, 1)
    Z_PARAM_FUNC(handler, cache)
    ZEND_PARSE_PARAMETERS_END();
    if (engine.setup.is_classic && EX(func)->common.scope == NULL)
        zend_error(E_WARNING, "oxphp_worker() only available in worker mode");
    else if (engine.setup.is_classic)
        zend_throw_exception(invalid_context_class, "Worker::serve() only available in worker mode", 0);
    else if (worker.stage == WORKER_IN_LOOP)
        zend_throw_exception(invalid_context_class,
                             "oxphp_worker() is already running on this thread (nested calls are not supported)", 0);
    else if (worker.stage == WORKER_ABSENT || worker.is_forked_child)
        zend_throw_exception(invalid_context_class, "Only a worker's entry script can serve requests", 0);
    else if (worker.stage == WORKER_BOOTSTRAPPING)
        worker_serve(&handler, &cache);
}

static ZEND_FUNCTION(oxphp_worker)
{
    serve(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    RETURN_BOOL(!engine.setup.is_classic);
}

static ZEND_FUNCTION(oxphp_is_worker)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(is_in_worker_mode());
}

static ZEND_FUNCTION(oxphp_worker_id)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_LONG(worker.post.id);
}

static ZEND_FUNCTION(oxphp_superglobals_enabled)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(engine.setup.worker.superglobals_enabled);
}

static ZEND_FUNCTION(oxphp_server_info)
{
    ZEND_PARSE_PARAMETERS_NONE();
    zval hooks;
    array_init(&hooks);
    static const char *const hook_names[] = {RUNTIME_HOOK_NAMES};
    for (size_t i = 0; hook_names[i] != NULL; i++) {
        if (engine.setup.worker.runtime_hooks >> i & 1)
            add_next_index_string(&hooks, hook_names[i]);
    }
    array_init(return_value);
    add_assoc_string(return_value, "version", yoke_version);
    add_assoc_long(return_value, "worker_id", worker.post.id);
    add_assoc_double(return_value, "request_time", request_with_client() != NULL ? current_request->start_time : 0.0);
    add_assoc_bool(return_value, "worker_mode", is_in_worker_mode());
    if (engine.setup.has_no_root)
        add_assoc_null(return_value, "document_root");
    else
        add_assoc_string(return_value, "document_root", engine.setup.document_root);
    add_assoc_zval(return_value, "runtime_hooks", &hooks);
}

static ZEND_METHOD(Worker, __construct)
{
}

static ZEND_METHOD(Worker, current)
{
    ZEND_PARSE_PARAMETERS_NONE();
    if (instance != NULL)
        RETURN_OBJ_COPY(instance);
    object_init_ex(return_value, worker_class);
    /* A preload script runs in the host, whose heap is gone by the time that a worker starts. */
    if (worker.stage != WORKER_ABSENT) {
        instance = Z_OBJ_P(return_value);
        GC_ADDREF(instance);
    }
}

static ZEND_METHOD(Worker, startTime)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_DOUBLE(worker.start_time);
}

static ZEND_METHOD(Worker, requestCount)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_LONG((zend_long)worker.request_count);
}

static ZEND_METHOD(Worker, memoryUsage)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_LONG((zend_long)zend_memory_usage(false));
}

static ZEND_METHOD(Worker, rss)
{
    ZEND_PARSE_PARAMETERS_NONE();
    char line[128] = "";
    FILE *sizes = fopen("/proc/self/statm", "re");
    const char *resident = sizes != NULL && fgets(line, sizeof(line), sizes) != NULL ? strchr(line, ' ') : NULL;
    RETVAL_LONG(resident != NULL ? ZEND_STRTOL(resident, NULL, 10) * sysconf(_SC_PAGESIZE) : 0);
    if (sizes != NULL)
        (void)fclose(sizes);
}

static ZEND_METHOD(Worker, maxMemoryBytes)
{
    ZEND_PARSE_PARAMETERS_NONE();
    uint64_t mib = engine.setup.worker.max_memory_mib;
    RETURN_LONG(mib != CONFIG_UNSET && !engine.setup.is_classic ? (zend_long)(mib << 20) : 0);
}

static ZEND_METHOD(Worker, scheduleExit)
{
    ZEND_PARSE_PARAMETERS_NONE();
    if (is_in_worker_mode())
        recycle_schedule();
}

static enum control_exit pending_exit(void)
{
    return is_in_worker_mode() ? recycle_reason() : CONTROL_EXIT_NONE;
}

static ZEND_METHOD(Worker, isExitScheduled)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(pending_exit() != CONTROL_EXIT_NONE);
}

static ZEND_METHOD(Worker, exitReason)
{
    ZEND_PARSE_PARAMETERS_NONE();
    const char *name = control_exit_name(pending_exit());
    if (name != NULL)
        RETURN_STRING(name);
}

// clang-format off
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(worker_signature, 0, 1, _IS_BOOL, 0)
    ZEND_ARG_TYPE_INFO(0, handler, IS_CALLABLE, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(serve_signature, 0, 1, IS_VOID, 0)
    ZEND_ARG_TYPE_INFO(0, handler, IS_CALLABLE, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_OBJ_INFO_EX(current_signature, 0, 0, OxPHP\\Server\\Worker, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(reason_signature, 0, 0, IS_STRING, 1)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_INFO_EX(constructor_signature, 0, 0, 0)
ZEND_END_ARG_INFO()

const zend_function_entry api_worker_functions[] = {
    ZEND_FE(oxphp_worker, worker_signature)
    ZEND_FE(oxphp_is_worker, returns_bool)
    ZEND_FE(oxphp_worker_id, returns_int)
    ZEND_FE(oxphp_superglobals_enabled, returns_bool)
    ZEND_FE(oxphp_server_info, returns_array)
    ZEND_FE_END
};

static const zend_function_entry worker_methods[] = {
    ZEND_ME(Worker, __construct, constructor_signature, ZEND_ACC_PRIVATE)
    ZEND_ME(Worker, current, current_signature, ZEND_ACC_PUBLIC | ZEND_ACC_STATIC)
    ZEND_FENTRY(isWorkerMode, ZEND_FN(oxphp_is_worker), returns_bool, ZEND_ACC_PUBLIC | ZEND_ACC_STATIC)
    ZEND_FENTRY(id, ZEND_FN(oxphp_worker_id), returns_int, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, startTime, returns_float, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, requestCount, returns_int, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, memoryUsage, returns_int, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, rss, returns_int, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, maxMemoryBytes, returns_int, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, scheduleExit, returns_void, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, isExitScheduled, returns_bool, ZEND_ACC_PUBLIC)
    ZEND_ME(Worker, exitReason, reason_signature, ZEND_ACC_PUBLIC)
    ZEND_FENTRY(serve, serve, serve_signature, ZEND_ACC_PUBLIC)
    ZEND_FE_END
};
// clang-format on

static zend_object *refuse_clone(zend_object *object)
{
    zend_throw_error(NULL, "Cloning OxPHP\\Server\\Worker is not allowed");
    GC_ADDREF(object);
    return object;
}

static zend_object *create_worker(zend_class_entry *class)
{
    zend_object *object = zend_objects_new(class);
    object->handlers = &worker_handlers;
    return object;
}

void api_register_worker_classes(void)
{
    zend_class_entry class;
    INIT_CLASS_ENTRY(class, "OxPHP\\Server\\Worker", worker_methods);
    worker_class = zend_register_internal_class(&class);
    worker_class->ce_flags |= ZEND_ACC_FINAL | ZEND_ACC_NO_DYNAMIC_PROPERTIES | ZEND_ACC_NOT_SERIALIZABLE;
    worker_class->create_object = create_worker;
    worker_handlers = std_object_handlers;
    worker_handlers.clone_obj = refuse_clone;

    INIT_CLASS_ENTRY(class, "OxPHP\\Server\\Exception\\InvalidServeContextException", NULL);
    invalid_context_class = zend_register_internal_class_ex(&class, spl_ce_RuntimeException);
    invalid_context_class->ce_flags |= ZEND_ACC_FINAL;
}
