/* The session: its id, its data, its open handler and $_SESSION. It is written and unlocked when its request ends. */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"
#include "engine/state/session_globals.h"
#include "engine/state/session_proxy.h"
#include "engine/state/session_storage.h"
#include "engine/state/session_turns.h"

#include <zend_constants.h>

WORKER_LOCAL php_ps_globals *session_globals;

static zend_string *variable_name;
static zend_string *sid_name;

static WORKER_LOCAL zend_module_entry *module;
static WORKER_LOCAL bool starts_by_itself;
static WORKER_LOCAL struct session_turn *turn;

struct handlers {
    const ps_module *own;
    const ps_module *parent;
};

/* With WORKER_KEEP=session_handler: the worker's handlers, while a session that others opened is in their place. */
static WORKER_LOCAL struct handlers displaced;

struct saved {
    zval variable;
    struct handlers handlers; /* those that have the session open, if it is */
    zval *sid;
    zend_string *sid_value;
};

static void startup(void)
{
    variable_name = libphp_permanent_string(SPAN("_SESSION"));
    sid_name = libphp_permanent_string(SPAN("SID"));
    if (libphp_module("session") != NULL && libphp_module_globals("session", sizeof(php_ps_globals)) == NULL)
        engine_refuse_to_start("PHP's session extension is not the one that the engine was built for, so sessions "
                               "could not be kept apart. Rebuild the engine.");
    session_proxy_startup();
    session_storage_startup();
}

void session_prepare_worker(void)
{
    module = libphp_module("session");
    session_globals = libphp_module_globals("session", sizeof(php_ps_globals));
    if (session_globals == NULL || worker.is_classic)
        return;
    starts_by_itself = PS(auto_start);
    PS(auto_start) = false;
    session_proxy_prepare_worker();
    session_storage_prepare_worker();
    session_turns_open();
    /* As under OPcache. Code that is compiled during a request would otherwise keep that visitor's SID for good. */
    CG(compiler_options) |= ZEND_COMPILE_NO_CONSTANT_SUBSTITUTION;
}

static bool is_touched(void)
{
    return PS(id) != NULL || PS(session_status) == php_session_active || !Z_ISUNDEF(PS(http_session_vars)) ||
           PS(mod_data) != NULL || PS(mod_user_implemented);
}

/* The module's own shutdown, but the handler is another kind's to free, and may be the worker's. */
static void close_session(void)
{
    zval callbacks[SESSION_CALLBACK_COUNT];
    zend_string *class_name = PS(mod_user_class_name);
    memcpy(callbacks, SESSION_CALLBACKS, sizeof(callbacks));
    session_handler_add_references();
    module->request_shutdown_func(module->type, module->module_number);
    memcpy(SESSION_CALLBACKS, callbacks, sizeof(callbacks));
    PS(mod_user_class_name) = class_name;
    PS(mod_user_implemented) = false;
    session_proxy_close_built_in();
}

static void take_variable(zval *value)
{
    zval *current = zend_hash_find_known_hash(&EG(symbol_table), variable_name);
    *value = (zval){0};
    if (current == NULL)
        return;
    ZVAL_COPY_VALUE(value, current);
    ZVAL_NULL(current);
    zend_hash_del(&EG(symbol_table), variable_name);
}

/* The SID constant holds the id when cookies are not used. PHP changes it in place, even if it is the application's. */
static zval *find_sid(void)
{
    zval *entry = zend_hash_find_known_hash(EG(zend_constants), sid_name);
    zend_constant *constant = entry != NULL ? Z_PTR_P(entry) : NULL;
    if (constant == NULL || Z_TYPE(constant->value) != IS_STRING)
        return NULL;
    return (int)ZEND_CONSTANT_MODULE_NUMBER(constant) == module->module_number || PS(id) != NULL ? &constant->value
                                                                                                 : NULL;
}

/* Takes over `value`. */
static void set_sid(zval *sid, zend_string *value)
{
    zval_ptr_dtor_str(sid);
    ZVAL_STR(sid, value);
}

static void clear_sid(void)
{
    zval *sid = find_sid();
    if (sid != NULL)
        set_sid(sid, ZSTR_EMPTY_ALLOC());
}

static struct handlers exchange_handlers(struct handlers handlers)
{
    struct handlers previous = {PS(mod), PS(default_mod)};
    PS(mod) = handlers.own;
    PS(default_mod) = handlers.parent;
    return previous;
}

static void return_displaced_handlers(void)
{
    if (displaced.own != NULL)
        exchange_handlers(displaced);
    displaced.own = NULL;
}

static void finish(void)
{
    if (is_touched()) {
        clear_sid();
        close_session();
        session_turn_release(turn);
        turn = NULL;
    }
    zval value;
    take_variable(&value);
    zval_ptr_dtor(&value);
}

/* A destructor opened one after the session's time. It must not stay locked, nor reach the next request. */
static void abandon_session(void)
{
    session_proxy_close_built_in();
    if (PS(id) != NULL)
        zend_string_release(PS(id));
    if (PS(session_vars) != NULL)
        zend_string_release(PS(session_vars));
#if PHP_VERSION_ID >= 80300
    if (PS(session_started_filename) != NULL)
        zend_string_release(PS(session_started_filename));
#endif
    graveyard_add(&PS(http_session_vars));
}

static void end(void)
{
    clear_sid();
    if (is_touched())
        abandon_session();
    return_displaced_handlers();
    session_turn_release(turn);
    zval value;
    take_variable(&value);
    graveyard_add(&value);
}

static bool adopt(void)
{
    if (session_globals == NULL)
        return false;
    session_proxy_install(); /* for a handler that WORKER_KEEP leaves to the worker */
    finish();
    clear_sid();
    STATE_TRACK(PS(id));
    STATE_TRACK(PS(mod_data));
    STATE_TRACK(PS(session_status));
    STATE_TRACK(PS(mod_user_implemented));
    STATE_TRACK_ZEROED(PS(mod_user_is_open));
    STATE_TRACK(PS(http_session_vars));
    STATE_TRACK(PS(send_cookie));
    STATE_TRACK(PS(define_sid));
    STATE_TRACK(PS(rfc1867_progress));
    STATE_TRACK_RANGE(PS(in_save_handler), PS(set_handler));
    /* To the end of the structure, to which patch releases have added. */
    state_track(&PS(session_vars), module->globals_size - offsetof(php_ps_globals, session_vars));
#if PHP_VERSION_ID >= 80300
    STATE_TRACK(PS(session_started_filename));
    STATE_TRACK(PS(session_started_lineno));
#endif
    STATE_TRACK(turn);
    STATE_TRACK(session_is_awaiting_turn);
    return true;
}

static void activate(void)
{
    zend_function *start = starts_by_itself && request_with_client() != NULL
                               ? zend_hash_str_find_ptr(CG(function_table), ZEND_STRL("session_start"))
                               : NULL;
    if (start != NULL)
        zend_call_known_function(start, NULL, NULL, NULL, 0, NULL, NULL);
}

static void suspend(void *room)
{
    struct saved *saved = room;
    take_variable(&saved->variable);
    saved->sid = find_sid();
    if (saved->sid != NULL) {
        saved->sid_value = Z_STR_P(saved->sid);
        ZVAL_EMPTY_STRING(saved->sid);
    }
    bool is_open = PS(session_status) == php_session_active || PS(mod_data) != NULL;
    saved->handlers = (struct handlers){is_open ? PS(mod) : NULL, PS(default_mod)};
    return_displaced_handlers();
    turn = session_turn_update(turn);
}

static void resume(void *room)
{
    struct saved *saved = room;
    if (!Z_ISUNDEF(saved->variable))
        zend_hash_update(&EG(symbol_table), variable_name, &saved->variable);
    if (saved->sid != NULL)
        set_sid(saved->sid, saved->sid_value);
    if (saved->handlers.own != NULL && saved->handlers.own != PS(mod))
        displaced = exchange_handlers(saved->handlers);
}

const struct state_kind state_session = {
    .name = "session",
    .saved_size = sizeof(struct saved),
    .startup = startup,
    .adopt = adopt,
    .activate = activate,
    .suspend = suspend,
    .resume = resume,
    .finish = finish,
    .end = end,
    .restore = session_turns_close,
};
