/* The table of settings. Variables, flags, --help, /config and the manual's page all come from its rows. */
#pragma once

#include "config/config.h"

#define SETTINGS_MAX_ROWS 128
#define SETTINGS_MAX_WORKERS 1024
#define SETTINGS_MAX_TASK_WORKERS 256
#define SETTINGS_MAX_GATEWAY_THREADS 64
/* What `log_format` holds for "auto", until loading settles it. */
#define SETTINGS_LOG_FORMAT_AUTO (LOG_FORMAT_TEXT + 1)

enum setting_kind {
    SETTING_SWITCH,   /* bool */
    SETTING_NUMBER,   /* uint64_t */
    SETTING_SIZE,     /* uint64_t; takes K, M and G */
    SETTING_DURATION, /* uint64_t, in seconds; takes s, m, h, d, w and y */
    SETTING_WORD,     /* an enum, which counts as `words` does */
    SETTING_WORDS,    /* uint32_t, with a bit for each of `words` */
    SETTING_POOL,     /* workers_min and workers_max */
    SETTING_NAMES,    /* an array of `most` chars */
    SETTING_TEXT,     /* this and all below: an allocated text */
    SETTING_PATH,     /* made absolute from the working directory */
    SETTING_ADDRESS,  /* see address_parse() */
    SETTING_NETWORKS, /* see address_list_contains() */
    SETTING_PROXIES,  /* see trust_list_parse() */
    SETTING_CODINGS,  /* names with one comma between them, or "off" */
    SETTING_INI,      /* each value adds a line */
};

struct setting {
    const char *section;  /* on the first row of each */
    const char *variable; /* NULL if it has only a flag */
    const char *flag;
    const char *placeholder; /* where the kind's own would say too little */
    enum setting_kind kind;
    size_t offset;
    const char *preset;       /* the default, as a user would write it */
    const char *default_note; /* or in words, where it is computed */
    uint64_t least;
    uint64_t most;
    const char *const *words; /* ends in NULL */
    bool zero_is_default;
    bool is_private; /* never in /config */
    const char *help;
};

extern const struct setting settings[];
extern const size_t settings_count;

static inline bool setting_holds_text(const struct setting *setting)
{
    return setting->kind >= SETTING_TEXT;
}
