/* ext/session's variables, for the files that make sessions a request's own. The extension may be shared or absent. */
#pragma once

#include "engine/engine.h"

#include <SAPI.h>
#include <ext/session/php_session.h>

/* NULL without the extension. */
extern WORKER_LOCAL php_ps_globals *session_globals;

#undef PS
#define PS(field) (session_globals->field)

/* The save handler's callbacks, which are laid out as an array of values in every version. */
#define SESSION_CALLBACKS ((zval *)&PS(mod_user_names))
#define SESSION_CALLBACK_COUNT (sizeof(PS(mod_user_names)) / sizeof(zval))

/* Takes another reference to each of them, and to the name of their class. */
void session_handler_add_references(void);
