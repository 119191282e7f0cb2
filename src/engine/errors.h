/* PHP's diagnostics: each becomes one log line, and a fatal one ends only the request that raised it. */
#pragma once

#include "engine/engine.h"

/* From MINIT. */
void errors_startup(void);

/* The SAPI's logger. */
void errors_log_message(const char *message, int syslog_level);

/* Shows the running request `error` as a fatal one, without ending it, and logs `message` in its place. */
void errors_report_cancellation(enum log_level level, const char *message, const char *error);

/* While silenced, warnings and notices vanish and nothing interrupts. For what the server does behind the script. */
struct error_silence {
    bool was_silenced;
    int handler_mask;
};

struct error_silence errors_silence(void);
void errors_unsilence(struct error_silence silence);
bool errors_are_silenced(void);

/* Forgets what a bailout left half done. */
void errors_reset(void);
