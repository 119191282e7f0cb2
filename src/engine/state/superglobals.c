/*
 * The superglobals, each of which lives in up to three places: the global symbol table, which has the script's own
 * writes; the engine's copy, which extensions read; and ext/filter's.
 */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

#include <SAPI.h>
#include <php_variables.h>

#include <dlfcn.h>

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

static unsigned (*php_input_filter)(int source, const char *name, char **value, size_t length, size_t *new_length);
static bool filter_only_copies; /* ext/filter alone sees the input, and is set to change none of it */

static WORKER_LOCAL bool is_filter_bypassed;
static WORKER_LOCAL bool has_filter_missed_input;
static WORKER_LOCAL uint32_t last_places[SUPERGLOBAL_COUNT]; /* in the symbol table, which can be rearranged */
static WORKER_LOCAL zend_auto_global *definitions[SUPERGLOBAL_COUNT];
static WORKER_LOCAL size_t own_count; /* $_ENV is the request's own only with auto_globals_jit=0 */
static WORKER_LOCAL zval bootstrap_values[SUPERGLOBAL_COUNT];
static WORKER_LOCAL struct filter_arrays *filter;

/* Between requests each is an empty array, which is what most requests need. */
static zval *variable(enum superglobal which)
{
    zend_string *name = definitions[which]->name;
    Bucket *bucket = EG(symbol_table).arData + last_places[which];
    if (UNEXPECTED(last_places[which] >= EG(symbol_table).nNumUsed || bucket->key != name || Z_ISUNDEF(bucket->val))) {
        bucket = (Bucket *)zend_hash_lookup(&EG(symbol_table), name);
        last_places[which] = (uint32_t)(bucket - EG(symbol_table).arData);
    }
    return &bucket->val;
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

static unsigned filter_input(int source, const char *name, char **value, size_t length, size_t *new_length)
{
    if (is_filter_bypassed) {
        has_filter_missed_input = true;
        *new_length = length;
        return true;
    }
    /* request_parse_body() adds to it. */
    if (source == PARSE_POST && filter != NULL && Z_TYPE(filter->post) == IS_ARRAY)
        SEPARATE_ARRAY(&filter->post);
    return php_input_filter(source, name, value, length, new_length);
}

static bool are_in_one_library(const void *first, const void *second)
{
    Dl_info places[2];
    return dladdr(first, &places[0]) && dladdr(second, &places[1]) && places[0].dli_fbase == places[1].dli_fbase;
}

static void startup(void)
{
    const zend_ini_entry *entry = libphp_ini_entry("filter.default");
    php_input_filter = sapi_module.input_filter;
    filter_only_copies = entry != NULL && zend_string_equals_literal_ci(entry->value, "unsafe_raw") &&
                         are_in_one_library((void *)entry->on_modify, (void *)php_input_filter);
    sapi_module.input_filter = filter_input;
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
    STATE_TRACK_ZEROED(is_filter_bypassed);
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

/* ext/filter would build a second, equal array for itself, which doubles the work. It can share this one. */
static void build_once(enum superglobal which)
{
    is_filter_bypassed = filter_only_copies && filter != NULL;
    has_filter_missed_input = false;
    build(which);
    if (has_filter_missed_input)
        ZVAL_COPY(which == GET ? &filter->get : which == POST ? &filter->post : &filter->cookie, variable(which));
    is_filter_bypassed = false;
}

static void parse_inputs(void)
{
    if (SG(request_info).query_string[0] != '\0' && engine.setup.worker.superglobals_enabled)
        build_once(GET);
    if (SG(request_info).cookie_data != NULL)
        build_once(COOKIE);
    if (SG(request_info).post_entry != NULL) {
        /* The parser of uploads makes the array itself, unless it finds one. */
        ZVAL_UNDEF(&PG(http_globals)[TRACK_VARS_FILES]);
        /* Without ext/filter that parser drops a field that has the name of a file. */
        (SG(request_info).post_entry->post_reader != NULL ? build_once : build)(POST);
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
    sapi_take_input(parse_inputs);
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
    .startup = startup,
    .adopt = adopt,
    .activate = activate,
    .suspend = take,
    .resume = put,
    .finish = finish,
    .end = end,
    .restore = restore,
};
