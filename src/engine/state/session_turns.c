#include "engine/state/session_turns.h"

#include "base/clock.h"
#include "engine/scheduler.h"
#include "engine/state/session_globals.h"

struct session_turn {
    zend_string *id;
    const struct request *holder;
    struct list waiters;
};

WORKER_LOCAL bool session_is_awaiting_turn;

static WORKER_LOCAL HashTable turns;

void session_turns_open(void)
{
    zend_hash_init(&turns, 0, NULL, NULL, false);
}

void session_turns_close(void)
{
    zend_hash_destroy(&turns);
    session_turns_open();
}

void session_turn_release(struct session_turn *turn)
{
    if (turn == NULL)
        return;
    zend_hash_del(&turns, turn->id);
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
    struct session_turn *turn = emalloc(sizeof(*turn));
    if (zend_hash_add_ptr(&turns, PS(id), turn) == NULL) {
        efree(turn);
        return NULL;
    }
    turn->id = zend_string_copy(PS(id));
    turn->holder = SG(server_context);
    list_init(&turn->waiters);
    return turn;
}

bool session_turn_await(void)
{
    struct session_turn *turn;
    while (PS(id) != NULL && (turn = zend_hash_find_ptr(&turns, PS(id))) != NULL && turn->holder != current_request) {
        session_is_awaiting_turn = true;
        current_request->awaited_request = turn->holder;
        enum wait_result result = scheduler_wait_in_line(&turn->waiters, CLOCK_NEVER, WAIT_EXCLUSIVE);
        current_request->awaited_request = NULL;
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
