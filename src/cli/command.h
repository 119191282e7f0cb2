/* The table of commands. The command line, --help, the man page and the shells' completion all come from its rows. */
#pragma once

#include "config/config.h"
#include "config/report.h"

#include <stdio.h>

#define COMMAND_SUMMARY "Yoke boots a PHP application once in each worker, and serves it over HTTP."
#define COMMAND_OPTIONS_RULE "An option overrides the environment variable that is named beside it."

struct command {
    const char *word; /* NULL if it has only a flag. Rows with one word are neighbours */
    const char *flag; /* NULL if it has only a word */
    const char *operands;
    const char *help;
    /* It has one of these two. `run` returns the exit code. */
    int (*run)(const struct config *config, struct config_report *report);
    void (*print)(FILE *out);
};

/* Begins with the default command, and ends in a row without `help`. */
extern const struct command commands[];

/* As it is typed after "yoke", for the caller to free. */
char *command_synopsis(const struct command *command);
