/*
 * The superglobals, each of which lives in up to three places: the global symbol table, which has the script's own
 * writes; the engine's copy, which extensions read; and ext/filter's.
 */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

#include <SAPI.h>
#include <php_variables.h>

enum superglobal {
    GET,
    POST,
    COOKIE,
    FILES,
    SERVER,
    REQUEST,
    ENV,
    SUPERGLOBAL_COUNT
};

/* ext/filter's variables are private, and begin with these. */
struct filter_arrays {
    zval post, get, cookie, env, server;
};

static WORKER_LOCAL zend_auto_global *definitions[SUPERGLOBAL_COUNT];
static WORKER_LOCAL size_t own_count; /* $_ENV is the request's own only with auto_globals_jit=0 */
static WORKER_LOCAL zval bootstrap_values[SUPERGLOBAL_COUNT];
static WORKER_LOCAL struct filter_arrays *filter;

/* Between requests each is an empty array, which is what most requests need. */
static zval *variable(enum superglobal which)
{
    zend_string *name = definitions[which]->name;
    zval *value = zend_hash_find_known_hash(&EG(symbol_table), name);
    return EXPECTED(value != NULL) ? value : zend_hash_add_new(&EG(symbol_table), name, &EG(uninitialized_zval));
}

/* PHP builds $_REQUEST when it first loads a script that names it. Until then it must stay out of the table. */
static bool is_in_use(enum superglobal which)
{
    return which != REQUEST || !definitions[REQUEST]->armed;
}

static void take(void *values)
{
    for (size_t i = 0; i < own_count; i++) {
        zval *value = (zval *)values + i;
        ZVAL_UNDEF(value);
        if (is_in_use(i)) {
            zval *current = variable(i);
            ZVAL_COPY_VALUE(value, current);
            ZVAL_EMPTY_ARRAY(current);
        }
    }
}

static void build(enum superglobal which)
{
    definitions[which]->auto_global_callback(definitions[which]->name);
}

static void put(void *values)
{
    for (size_t i = 0; i < own_count; i++) {
        zval *value = (zval *)values + i;
        if (!Z_ISUNDEF_P(value))
            ZVAL_COPY_VALUE(variable(i), value);
        else if (is_in_use(i))
            build(i);
    }
}

static bool find_filter(void)
{
    const zend_ini_entry *entry = libphp_ini_entry("filter.default");
    if (entry != NULL && (size_t)entry->mh_arg1 == sizeof(struct filter_arrays))
        filter = (struct filter_arrays *)libphp_ini_globals(entry);
    return filter != NULL;
}

void superglobals_give_server_to_filter(zend_array *server)
{
    if (filter != NULL || find_filter()) {
        GC_ADDREF(server);
        ZVAL_ARR(&filter->server, server);
    }
}

static bool adopt(void)
{
    static const char *const names[] = {"_GET", "_POST", "_COOKIE", "_FILES", "_SERVER", "_REQUEST", "_ENV"};
    for (size_t i = 0; i < SUPERGLOBAL_COUNT; i++)
        definitions[i] = zend_hash_str_find_ptr(CG(auto_globals), names[i], strlen(names[i]));
    /* Built later, $_SERVER would replace a request's, and $_ENV would keep a request's putenv() for good. */
    zend_is_auto_global(definitions[SERVER]->name);
    zend_is_auto_global(definitions[ENV]->name);
    own_count = definitions[ENV]->jit ? ENV : SUPERGLOBAL_COUNT;
    take(bootstrap_values);

    STATE_TRACK(PG(http_globals));
    for (size_t i = 0; i < NUM_TRACK_VARS; i++) {
        if (i != TRACK_VARS_ENV || own_count > ENV)
            ZVAL_EMPTY_ARRAY(&PG(http_globals)[i]);
    }
    if (find_filter())
        STATE_TRACK_ZEROED(*filter);
    return true;
}

static void keep_only_times(zval *server)
{
    zval times;
    array_init(&times);
    add_assoc_double(&times, "REQUEST_TIME_FLOAT", SG(global_request_time));
    add_assoc_long(&times, "REQUEST_TIME", (zend_long)SG(global_request_time));
    ZVAL_COPY_VALUE(server, &times);
}

static void set_server(void)
{
    zval *server = &PG(http_globals)[TRACK_VARS_SERVER];
    ZVAL_ARR(server, sapi_server_variables());
    if (!engine.setup.worker.superglobals_enabled)
        keep_only_times(server);
    if (PG(register_argc_argv))
        php_build_argv(SG(request_info).query_string, server);
    if (engine.setup.worker.superglobals_enabled)
        Z_ADDREF_P(server);
    ZVAL_COPY(variable(SERVER), server);
    if (filter != NULL)
        ZVAL_COPY(&filter->server, server);
}

static void parse_inputs(void)
{
    if (SG(request_info).query_string[0] != '\0' && engine.setup.worker.superglobals_enabled)
        build(GET);
    if (SG(request_info).cookie_data != NULL)
        build(COOKIE);
    if (SG(request_info).post_entry != NULL) {
        /* The parser of uploads makes the array itself, unless it finds one. */
        ZVAL_UNDEF(&PG(http_globals)[TRACK_VARS_FILES]);
        build(POST);
        build(FILES);
    }
    if (is_in_use(REQUEST))
        build(REQUEST);
    if (own_count > ENV)
        build(ENV);
}

static void activate(void)
{
    if (request_with_client() == NULL)
        return;
    set_server();
    int handler_mask = EG(user_error_handler_error_reporting);
    EG(user_error_handler_error_reporting) = 0;
    PG(during_request_startup) = true;
    current_request->no_park_depth++;
    parse_inputs();
    current_request->no_park_depth--;
    PG(during_request_startup) = false;
    EG(user_error_handler_error_reporting) = handler_mask;
}

static void finish(void)
{
    for (size_t i = 0; i < own_count; i++) {
        zval *current = is_in_use(i) ? variable(i) : NULL;
        if (current != NULL && Z_REFCOUNTED_P(current)) {
            zval value = *current;
            ZVAL_EMPTY_ARRAY(current);
            zval_ptr_dtor(&value);
        }
    }
}

static void end(void)
{
    zval leftovers[SUPERGLOBAL_COUNT];
    take(leftovers);
    for (size_t i = 0; i < own_count; i++)
        graveyard_add(&leftovers[i]);
    /* These hold only what the client sent. */
    for (size_t i = 0; i < NUM_TRACK_VARS; i++) {
        if (i != TRACK_VARS_ENV || own_count > ENV)
            zval_ptr_dtor_nogc(&PG(http_globals)[i]);
    }
    for (size_t i = 0; filter != NULL && i < sizeof(*filter) / sizeof(zval); i++)
        zval_ptr_dtor_nogc((zval *)filter + i);
}

static void restore(void)
{
    put(bootstrap_values);
}

const struct state_kind state_superglobals = {
    .name = "superglobals",
    .saved_size = sizeof(zval[SUPERGLOBAL_COUNT]),
    .adopt = adopt,
    .activate = activate,
    .suspend = take,
    .resume = put,
    .finish = finish,
    .end = end,
    .restore = restore,
};
