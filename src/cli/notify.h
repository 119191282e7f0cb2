/* Tells the service manager that started yoke, if one did, how it is doing. See sd_notify(3). */
#pragma once

/* Takes NOTIFY_SOCKET out of the environment, so that no program that PHP starts speaks for the service. */
void notify_open(void);

/* `status` is for `systemctl status`. Also ends a reload. */
void notify_ready(const char *status);

void notify_reloading(void);
void notify_stopping(const char *status);
