/* Settings by folder, in classic mode: .user.ini files, and the [PATH=] sections of php.ini. */
#pragma once

#include "engine/engine.h"

/* Around a worker's life, which has a cache of its own. */
void user_ini_open(void);
void user_ini_close(void);

/* As a PHP request starts. `script` is absolute. */
void user_ini_activate(const char *script);
