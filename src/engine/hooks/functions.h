/* Wraps PHP's built-in functions. Only the host may install a hook, before its first worker starts. */
#pragma once

#include "engine/engine.h"

/* Returns the handler that was there, or NULL if there is no such function. */
zif_handler function_hook(const char *name, zif_handler replacement);
zif_handler method_hook(zend_class_entry *class, const char *name, zif_handler replacement);

/* Installs the hooks that belong to no kind of state. */
void function_hooks_startup(void);
