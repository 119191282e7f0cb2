/* PHP's start and end in the host, and the SAPI through which it reaches the running request. */
#pragma once

#define INTERPRETER_SAPI_NAME "yoke"

/* `ini_lines` override php.ini. Does not return if PHP cannot start. */
void interpreter_start(const char *ini_lines);

/* Starts PHP without php.ini or any extension, only to ask it about itself. */
void interpreter_start_bare(void);

/* Starts PHP without the API, prints what `php -i` would, and exits. An empty `php_ini` is PHP's choice. */
_Noreturn void interpreter_print_info(char *php_ini, char *ini_lines);

void interpreter_stop(void);
