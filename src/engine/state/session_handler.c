/* The session's save handler. Each request starts with the bootstrap's. */
#include "engine/compat/libphp.h"
#include "engine/graveyard.h"
#include "engine/state/kinds.h"
#include "engine/state/session_globals.h"
#include "engine/state/session_proxy.h"

void session_handler_add_references(void)
{
    for (size_t i = 0; i < SESSION_CALLBACK_COUNT; i++)
        Z_TRY_ADDREF(SESSION_CALLBACKS[i]);
    if (PS(mod_user_class_name) != NULL)
        zend_string_addref(PS(mod_user_class_name));
}

static bool adopt(void)
{
    if (session_globals == NULL)
        return false;
    session_proxy_install();
    STATE_TRACK_RANGE(PS(mod), PS(default_mod));
    STATE_TRACK(PS(mod_user_names));
    STATE_TRACK(PS(mod_user_class_name));
    return true;
}

static void begin(void)
{
    if (!Z_ISUNDEF(SESSION_CALLBACKS[0]))
        session_handler_add_references();
}

static void finish(void)
{
    if (Z_ISUNDEF(SESSION_CALLBACKS[0]))
        return;
    for (size_t i = 0; i < SESSION_CALLBACK_COUNT; i++) {
        zval callback = SESSION_CALLBACKS[i];
        ZVAL_UNDEF(&SESSION_CALLBACKS[i]);
        zval_ptr_dtor(&callback);
    }
}

static void end(void)
{
    for (size_t i = 0; i < SESSION_CALLBACK_COUNT; i++)
        graveyard_add(&SESSION_CALLBACKS[i]);
    if (PS(mod_user_class_name) != NULL)
        zend_string_release(PS(mod_user_class_name));
}

const struct state_kind state_session_handler = {
    .name = "session_handler",
    .is_keepable = true,
    .adopt = adopt,
    .begin = begin,
    .finish = finish,
    .end = end,
};
