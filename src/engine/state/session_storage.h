/*
 * A subclass of SessionHandler may choose its storage by setting ini in its constructor, as Symfony's file handler
 * does. The ini change ends with that request while the object lasts, so the choice is remembered for the object, and
 * applies whenever it is opened. Requests that do not use the object see nothing of it.
 */
#pragma once

#include "engine/state/session_globals.h"

/* Once in the host. */
void session_storage_startup(void);

void session_storage_prepare_worker(void);

/* After the script has changed session.save_handler, to `module`. */
void session_storage_note_module(const ps_module *module);
