/* What is wrong with a configuration, in sentences for its user. Begin with a zeroed report. */
#pragma once

#include <stddef.h>

struct notes {
    char **items;
    size_t count;
};

struct config_report {
    struct notes faults; /* any of these stops start-up */
    struct notes advice;
};

/* The note is made safe to print, whatever a user put into it. */
__attribute__((format(printf, 2, 3))) void notes_add(struct notes *notes, const char *format, ...);

/* All of them on one line, for the caller to free. */
char *notes_join(const struct notes *notes, const char *separator);

void notes_free(struct notes *notes);
void config_report_free(struct config_report *report);
