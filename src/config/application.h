/* The frameworks whose applications are served with nothing named, by a ready worker script from php/workers. */
#pragma once

#include "config/config.h"
#include "config/report.h"

#define APPLICATION_PUBLIC_FOLDER "public"

/* Paths start from the application's folder, and lists end with a NULL. */
struct framework {
    const char *name;
    const char *script;
    const char *marks[4]; /* any one of them shows the framework */
    const char *adapter_needs;
    const char *adapter_package;
    const char *written_folders[4]; /* a folder comes before those in it */
    const char *linked_folder;      /* where the framework's own link in the public folder leads, if it has one */
};

/*
 * Looks in `start`, and above it if that is a public folder. On success `*folder` is the application's, for the caller
 * to free. Returns NULL if there is none.
 */
const struct framework *application_find(const char *start, char **folder);

/* The ready script, for the caller to free: in php/ beside the program as built, or else where it is installed. */
char *application_script(const struct framework *framework, const char *program_folder);

/* Whether `path` is a copy of the framework's ready script, such as the one in Composer's package. */
bool application_is_script(const struct framework *framework, const char *path);

/* Call it as the user that PHP will be. Returns false if there is nothing to serve, so other paths need no check. */
bool application_check(const struct config *config, struct config_report *report);
