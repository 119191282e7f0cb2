#include "engine/state/session_turns.h"

#include "engine/hooks/functions.h"
#include "engine/scheduler.h"
#include "engine/state/session_globals.h"

#include "base/clock.h"

struct session_turn {
    zend_string *id;
    const struct request *holder;
    struct list waiters;
};

WORKER_LOCAL bool session_is_awaiting_turn;

static zif_handler php_session_start_function;

static WORKER_LOCAL HashTable *turns;

/* PHP has no hook between finding the id and reading the data, so the handler is swapped for one call. */
static WORKER_LOCAL ps_module stand_in;
static WORKER_LOCAL const ps_module *real_handler;

void session_turn_release(struct session_turn *turn)
{
    if (turn == NULL)
        return;
    zend_hash_del(turns, turn->id);
    zend_string_release(turn->id);
    scheduler_wake_all(&turn->waiters);
    efree(turn);
}

struct session_turn *session_turn_update(struct session_turn *held)
{
    bool is_open = PS(session_status) == php_session_active && PS(id) != NULL && !session_is_awaiting_turn;
    if (held != NULL && is_open && zend_string_equals(held->id, PS(id)))
        return held;
    session_turn_release(held);
    if (!is_open)
        return NULL;
    if (turns == NULL) {
        ALLOC_HASHTABLE(turns);
        zend_hash_init(turns, 0, NULL, NULL, false);
    }
    struct session_turn *turn = emalloc(sizeof(*turn));
    if (zend_hash_add_ptr(turns, PS(id), turn) == NULL) {
        efree(turn);
        return NULL;
    }
    turn->id = zend_string_copy(PS(id));
    turn->holder = SG(server_context);
    list_init(&turn->waiters);
    return turn;
}

static bool await_turn(void)
{
    struct session_turn *turn;
    while (turns != NULL && PS(id) != NULL && (turn = zend_hash_find_ptr(turns, PS(id))) != NULL &&
           turn->holder != current_request) {
        session_is_awaiting_turn = true;
        enum wait_result result = scheduler_wait_in_line(&turn->waiters, CLOCK_NEVER, WAIT_EXCLUSIVE);
        session_is_awaiting_turn = false;
        if (result == WAIT_REFUSED)
            php_error_docref(NULL, E_WARNING,
                             "Another request of this worker has the session open, and this one cannot wait for it "
                             "inside a destructor, an autoloader or the compiler");
        if (result != WAIT_WOKEN)
            return false;
    }
    return true;
}

static void remove_stand_in(void)
{
    if (PS(mod) == &stand_in)
        PS(mod) = real_handler;
    if (PS(default_mod) == &stand_in)
        PS(default_mod) = real_handler;
}

static zend_result open_in_turn(PS_OPEN_ARGS)
{
    remove_stand_in();
    return await_turn() ? PS(mod)->s_open(mod_data, save_path, session_name) : FAILURE;
}

static ZEND_NAMED_FUNCTION(start_session)
{
    struct request *request = current_request;
    if (request == NULL || PS(mod) == NULL || PS(session_status) == php_session_active) {
        php_session_start_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
        return;
    }
    if (turns != NULL && zend_hash_num_elements(turns) > 0) {
        real_handler = PS(mod);
        stand_in = *real_handler;
        stand_in.s_open = open_in_turn;
        PS(mod) = &stand_in;
    }
    request->lock_wait_depth++;
    php_session_start_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    request->lock_wait_depth--;
    remove_stand_in();
}

void session_turns_startup(void)
{
    php_session_start_function = function_hook("session_start", start_session);
}
