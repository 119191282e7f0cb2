/* The session: its id, its data, its open handler and $_SESSION. It is written and unlocked when its request ends. */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"
#include "engine/state/session_globals.h"
#include "engine/state/session_turns.h"

#include <zend_constants.h>

WORKER_LOCAL php_ps_globals *session_globals;

static zend_string *variable_name;

static WORKER_LOCAL zend_module_entry *module;
static WORKER_LOCAL bool starts_by_itself;
static WORKER_LOCAL struct session_turn *turn;

struct saved {
    zval variable;
    zend_string *sid;
};

static void startup(void)
{
    variable_name = libphp_permanent_string(SPAN("_SESSION"));
    if (libphp_module("session") != NULL && libphp_module_globals("session", sizeof(php_ps_globals)) == NULL)
        engine_refuse_to_start("PHP's session extension is not the one that the engine was built for, so sessions "
                               "could not be kept apart. Rebuild the engine.");
    session_turns_startup();
}

void session_prepare_worker(void)
{
    module = libphp_module("session");
    session_globals = libphp_module_globals("session", sizeof(php_ps_globals));
    if (session_globals != NULL) {
        starts_by_itself = PS(auto_start);
        PS(auto_start) = false;
    }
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
    PS(mod_data) = NULL;
}

static void take_variable(zval *value)
{
    zval *current = zend_hash_find_known_hash(&EG(symbol_table), variable_name);
    ZVAL_UNDEF(value);
    if (current == NULL)
        return;
    ZVAL_COPY_VALUE(value, current);
    ZVAL_NULL(current);
    zend_hash_del(&EG(symbol_table), variable_name);
}

/* The SID constant holds the id when cookies are not used, and PHP changes it in place. Takes over `value`. */
static zend_string *exchange_sid(zend_string *value)
{
    zval *constant = zend_get_constant_str(ZEND_STRL("SID"));
    if (constant == NULL || Z_TYPE_P(constant) != IS_STRING)
        return value;
    zend_string *previous = Z_STR_P(constant);
    ZVAL_STR(constant, value);
    return previous;
}

static void finish(void)
{
    if (is_touched()) {
        close_session();
        zend_string_release(exchange_sid(ZSTR_EMPTY_ALLOC()));
    }
    session_turn_release(turn);
    turn = NULL;
    zval value;
    take_variable(&value);
    zval_ptr_dtor(&value);
}

static bool adopt(void)
{
    if (session_globals == NULL)
        return false;
    finish();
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
    STATE_TRACK(PS(session_vars));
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
    saved->sid = PS(id) != NULL ? exchange_sid(ZSTR_EMPTY_ALLOC()) : NULL;
    turn = session_turn_update(turn);
}

static void resume(void *room)
{
    struct saved *saved = room;
    if (!Z_ISUNDEF(saved->variable))
        zend_hash_update(&EG(symbol_table), variable_name, &saved->variable);
    if (saved->sid != NULL)
        zend_string_release(exchange_sid(saved->sid));
}

/* A destructor opened one after the session's time. It must not stay locked, nor reach the next request. */
static void end(void)
{
    if (PS(mod_data) != NULL && !PS(mod_user_implemented))
        PS(mod)->s_close(&PS(mod_data));
    if (PS(id) != NULL)
        zend_string_release(PS(id));
    if (PS(session_vars) != NULL)
        zend_string_release(PS(session_vars));
    graveyard_add(&PS(http_session_vars));
    session_turn_release(turn);
    zval value;
    take_variable(&value);
    graveyard_add(&value);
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
};
