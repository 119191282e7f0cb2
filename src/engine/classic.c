#include "engine/classic.h"

#include "engine/api/api.h"
#include "engine/body.h"
#include "engine/compat/opcache.h"
#include "engine/compat/unwind.h"
#include "engine/deadline.h"
#include "engine/errors.h"
#include "engine/guard.h"
#include "engine/recycle.h"
#include "engine/scheduler.h"
#include "engine/server_variables.h"
#include "engine/state/kinds.h"
#include "engine/state/session_files.h"
#include "engine/user_ini.h"

#include <SAPI.h>
#include <php_main.h>
#include <zend_exceptions.h>

#define OPCACHE_CHECK_INTERVAL_NS NS_PER_SECOND

static WORKER_LOCAL struct {
    struct request *request;
    zend_array *server; /* the request's $_SERVER as built, into which PHP's record of the request points */
    uint64_t next_opcache_check_ns;
} classic;

static int activate(void)
{
    if (classic.server == NULL)
        return SUCCESS;
    SG(global_request_time) = classic.request->start_time;
    user_ini_activate(SG(request_info).path_translated);
    /* With any other value PHP would arm a timer of its own. */
    PG(max_input_time) = -1;
    return SUCCESS;
}

static int deactivate(void)
{
    if (classic.server != NULL)
        zend_array_release(classic.server);
    classic.server = NULL;
    return SUCCESS;
}

static void register_server_variables(zval *array)
{
    if (classic.server == NULL) {
        server_variables_for_bootstrap(array);
    } else if (engine.setup.worker.superglobals_enabled) {
        zval_ptr_dtor(array);
        ZVAL_ARR(array, zend_array_dup(classic.server));
        superglobals_give_server_to_filter(classic.server);
    }
}

/* As under FPM, getenv() also knows the request's variables. PHP asks here first, so putenv() must not be hidden. */
static char *read_variable(const char *name, size_t length)
{
    if (classic.server == NULL || server_variables_is_inherited(name, length) || getenv(name) != NULL)
        return NULL;
    const zval *value = zend_hash_str_find(classic.server, name, length);
    return value != NULL && Z_TYPE_P(value) == IS_STRING ? Z_STRVAL_P(value) : NULL;
}

void classic_startup(void)
{
    sapi_module.activate = activate;
    sapi_module.deactivate = deactivate;
    sapi_module.register_server_variables = register_server_variables;
    sapi_module.getenv = read_variable;
}

static void describe_to_php(struct request *request)
{
    struct server_inputs inputs;
    classic.server = server_variables_build(request, &inputs);
    SG(server_context) = request;
    SG(sapi_headers).http_response_code = 200;
    SG(request_info) = (sapi_request_info){
        .request_method = request->http.texts[WIRE_METHOD].data,
        .request_uri = (char *)request->http.texts[WIRE_TARGET].data,
        .query_string = engine.setup.worker.superglobals_enabled ? inputs.query : "",
        .path_translated = inputs.script,
        .content_type = inputs.headers.content_type,
        .content_length = (zend_long)request->http.facts.body_length,
        .cookie_data = inputs.headers.cookies,
    };
    if (inputs.headers.authorization != NULL)
        php_handle_auth_data(inputs.headers.authorization);
}

/* The gateway's knowledge of the file can be a second old. */
static void refuse_script(const char *script, int error)
{
    bool is_missing = error == ENOENT || error == ENOTDIR;
    LOG_AT(is_missing ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR, "PHP cannot read the script", LOG_TEXT("path", script),
           LOG_TEXT("error", strerror(error)), request_id_field());
    SG(sapi_headers).http_response_code = is_missing ? 404 : 403;
    PUTS(is_missing ? "404 Not Found" : "403 Forbidden");
}

static void run_script(const char *script)
{
    if (access(script, R_OK) < 0) {
        refuse_script(script, errno);
        return;
    }
    (void)VCWD_CHDIR_FILE(script);
    directory_move_thread();

    zend_file_handle file;
    zend_stream_init_filename(&file, script);
    file.primary_script = true;
    php_execute_script(&file);
    zend_destroy_file_handle(&file);
}

static void run_php(struct request *request)
{
    describe_to_php(request);
    EG(exit_status) = 0;
    bool has_started = php_request_startup() == SUCCESS;
    session_files_install();
    GUARD_TRY
    {
        /* The folder's settings may have another limit. */
        deadline_restart();
        if (has_started && request->taken_ns >= classic.next_opcache_check_ns) {
            classic.next_opcache_check_ns = request->taken_ns + OPCACHE_CHECK_INTERVAL_NS;
            opcache_check_restart();
        }
        if (has_started && request->outcome.ending == CHANNEL_COMPLETE)
            run_script(SG(request_info).path_translated);
    }
    GUARD_END;
    if (!has_started)
        recycle_now("PHP failed to start a request");
    php_request_shutdown(NULL);
    if (worker.is_forked_child)
        _exit(EG(exit_status));
}

/* The objects went with PHP's heap. PHP has restored the umask and the locale itself. */
static void forget_request(void)
{
    SG(server_context) = NULL;
    api_forget_worker_instance();
    body_trim();
    context_forget();
    environment_end_request();
    errors_reset();
#ifdef ZEND_SIGNALS
    /* PHP's handlers are in place now, and checking that each time costs seven system calls. */
    SIGG(reset) = false;
#endif
}

static void publish_running(const struct request *request)
{
    request_describe(request, &worker.vitals->running);
    request_describe(request, &worker.vitals->oldest);
    deadline_publish(request != NULL ? request->deadline_ns : CLOCK_NEVER);
}

void classic_run(const struct channel_job *job, uint64_t now_ns)
{
    struct request *request = classic.request;
    request_open(request, job, now_ns);
    request->no_park_depth = 1;
    counter_set(&worker.vitals->in_flight, ++worker.in_flight);
    counter_set(&worker.vitals->running_slot, job->slot_index + 1);
    publish_running(request);
    current_request = request;

    run_php(request);
    forget_request();
    request_conclude(request);

    current_request = NULL;
    publish_running(NULL);
    worker.in_flight--;
}

void classic_end_script(const struct request *request, bool may_unwind)
{
    /* As after any fatal error, no destructor runs. */
    if (request->outcome.ending != CHANNEL_COMPLETE && EG(active))
        zend_objects_store_mark_destructed(&EG(objects_store));
    if (EG(current_execute_data) == NULL)
        return;
    zend_clear_exception();
    if (!may_unwind || !unwind_throw_exit())
        zend_bailout();
}

void classic_serve(void)
{
    classic.request = pecalloc(1, sizeof(struct request), true);
    SG(options) |= SAPI_OPTION_NO_CHDIR;
    opcache_prepare_classic_worker();
    environment_isolate_requests();
    user_ini_open();
    recycle_begin();
    worker.stage = WORKER_IN_LOOP;
    worker_tell((struct control_message){.kind = CONTROL_READY});

    scheduler_run();

    worker_tell((struct control_message){.kind = CONTROL_LEFT});
    user_ini_close();
    free(classic.request->head);
    free(classic.request);
}
