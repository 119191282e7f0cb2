/* When a new generation starts, and who hears how it went. One boots at a time. */
#pragma once

#include "supervisor/state.h"

void reload_init(struct reloads *reloads);
void reload_tick(struct supervisor *supervisor);

/* The causes of a reload, other than supervisor_reload(). */
void reload_for_opcache(struct generation *generation);
void reload_for_file(void *context, const char *path);
void reload_after_crash(struct generation *generation);

void reload_boot_succeeded(struct generation *generation);
void reload_boot_failed(struct supervisor *supervisor, const char *error);
