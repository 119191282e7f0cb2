#include "engine/interpreter.h"

#include "engine/api/api.h"
#include "engine/body.h"
#include "engine/classic.h"
#include "engine/compat/libphp.h"
#include "engine/compat/opcache.h"
#include "engine/compat/repair.h"
#include "engine/connections/connection.h"
#include "engine/echo.h"
#include "engine/errors.h"
#include "engine/hooks/functions.h"
#include "engine/response.h"
#include "engine/server_variables.h"
#include "engine/state/state.h"

#include <SAPI.h>
#include <ext/standard/info.h>
#include <php_main.h>
#include <zend_signal.h>

/* OPcache must never kill a worker to get its restart; a reload takes its place. */
#define FORCED_INI "\nopcache.force_restart_timeout=0\n"
/* PHP stops reading at a syntax error and carries on, so a last line shows whether it got through. */
#define LAST_INI_NAME "yoke.defines_are_whole"

static size_t write_output(const char *bytes, size_t length)
{
    if (request_with_client() != NULL) {
        response_write(current_request, (struct span){bytes, length});
        return length;
    }
    if (current_request != NULL && current_request->task != NULL && !worker.is_forked_child) {
        counter_add(&worker.back.seat->totals.tasks.discarded_bytes, length);
        return length;
    }
    log_info("PHP output outside a request", LOG_SPAN("output", ((struct span){bytes, length})));
    /* Nothing was sent, and believing otherwise would make PHP refuse the bootstrap's session settings. */
    SG(headers_sent) = 0;
    return length;
}

static void flush_output(void *server_context)
{
    if (request_with_client() != NULL)
        response_flush(current_request);
}

static int send_headers(sapi_headers_struct *headers)
{
    if (request_with_client() != NULL)
        response_send_head(current_request);
    return SAPI_HEADER_SENT_SUCCESSFULLY;
}

static size_t read_body(char *buffer, size_t length)
{
    /* A request that is over would drain the body, which the gateway has whole already. */
    if (request_with_client() == NULL || !EG(active))
        return 0;
    if (SG(read_post_bytes) == 0)
        body_lend_buffer();
    return request_read_body(current_request, buffer, length);
}

static char *read_cookies(void)
{
    return SG(request_info).cookie_data;
}

static sapi_module_struct sapi = {
    .name = INTERPRETER_SAPI_NAME,
    .pretty_name = "Yoke",
    .ub_write = write_output,
    .flush = flush_output,
    .sapi_error = php_error,
    .send_headers = send_headers,
    .read_post = read_body,
    .read_cookies = read_cookies,
    .register_server_variables = server_variables_for_bootstrap,
    .log_message = errors_log_message,
    .php_ini_ignore_cwd = 1,
};

static void start_sapi(void)
{
#ifdef ZTS
    php_tsrm_startup();
    ZEND_TSRMLS_CACHE_UPDATE();
#endif
    zend_signal_startup();
    sapi_startup(&sapi);
}

void interpreter_start(const char *ini_lines)
{
    start_sapi();
    char *ini_entries;
    if (asprintf(&ini_entries, "%s" FORCED_INI LAST_INI_NAME "=1\n", ini_lines) < 0)
        engine_refuse_to_start("The engine is out of memory.");
    sapi.ini_entries = ini_entries;
    if (engine.setup.php_ini[0] != '\0')
        sapi.php_ini_path_override = engine.setup.php_ini;

    server_variables_startup();
    if (php_module_startup(&sapi, &api_module) == FAILURE)
        engine_refuse_to_start("PHP failed to start. Check php.ini and the messages above.");
    sapi_module.name = sapi.name;
    if (cfg_get_entry(ZEND_STRL(LAST_INI_NAME)) == NULL)
        engine_refuse_to_start("A value given with -d is not valid in php.ini's syntax; PHP's message above counts the "
                               "-d options as lines. Put the value in double quotes.");

    if (engine.setup.is_classic)
        classic_startup();
    libphp_startup();
    opcache_startup();
    repair_startup();
    function_hooks_startup();
    body_startup();
    echo_startup();
    state_startup();
    connections_startup();
    worker_startup();
}

void interpreter_start_bare(void)
{
    start_sapi();
    sapi.php_ini_ignore = 1;
    if (php_module_startup(&sapi, NULL) == FAILURE)
        exit(EXIT_FAILURE);
}

static size_t write_stdout(const char *bytes, size_t length)
{
    return fwrite(bytes, 1, length, stdout);
}

void interpreter_print_info(char *php_ini, char *ini_lines)
{
    sapi = (sapi_module_struct){
        .name = sapi.name, .pretty_name = sapi.pretty_name, .ub_write = write_stdout, .sapi_error = php_error};
    start_sapi();
    sapi.php_ini_ignore_cwd = 1;
    sapi.phpinfo_as_text = 1;
    sapi.php_ini_path_override = php_ini[0] != '\0' ? php_ini : NULL;
    sapi.ini_entries = ini_lines;
    if (php_module_startup(&sapi, NULL) == FAILURE || php_request_startup() == FAILURE)
        _exit(EXIT_FAILURE);
    SG(headers_sent) = 1;
    php_print_info(PHP_INFO_GENERAL | PHP_INFO_CONFIGURATION | PHP_INFO_MODULES);
    php_output_end_all();
    _exit(fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

void interpreter_stop(void)
{
    php_module_shutdown();
    sapi_shutdown();
}
