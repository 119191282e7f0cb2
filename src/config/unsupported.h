/* OxPHP's variables that Yoke does not act on. */
#pragma once

#include "config/report.h"

#include <stdbool.h>

#define UNSUPPORTED_DENY_FILE ".oxphpdeny"

struct unsupported {
    const char *pattern; /* a name, or the start of one and "*" */
    const char *feature;
    bool is_guard; /* ignoring it would leave the application less protected than its operator believes */
};

extern const struct unsupported unsupported_variables[];
extern const size_t unsupported_count;

/* Each that is set, and not to a word for "off", is a fault if it is a guard and advice if not. */
void unsupported_check_environment(struct config_report *report);
