/* PHP's start and end in the host, and the SAPI through which it reaches the running request. */
#pragma once

#define INTERPRETER_SAPI_NAME "yoke"

/* `ini_lines` override php.ini. Does not return if PHP cannot start. */
void interpreter_start(const char *ini_lines);

/* Starts PHP without php.ini or any extension, only to ask it about itself. */
void interpreter_start_bare(void);

void interpreter_stop(void);
