/* Watches the application's code, templates and configuration, but not the folders that it writes to itself. */
#pragma once

#include "config/config.h"

#include <uv.h>

struct file_watch;

/* Watches the application that `config` names. One save may call `changed` several times. */
int file_watch_start(struct file_watch **started, uv_loop_t *loop, const struct config *config,
                     void (*changed)(void *context, const char *path), void *context);

void file_watch_stop(struct file_watch *watch);
