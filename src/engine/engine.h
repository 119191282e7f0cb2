/* What all workers of one engine share. The host fills it in before the first worker starts; then it is constant. */
#pragma once

#include "channel/control.h"

#include <php.h>

/* A variable of which each worker has its own, be it a process or a thread. */
#define WORKER_LOCAL _Thread_local

/* A function that takes the place of libc's, for PHP and everything that it loads. */
#define LIBC_OVERRIDE __attribute__((visibility("default"), used))

ZEND_TSRMLS_CACHE_EXTERN()

struct engine {
    struct control_setup setup;
    struct channel channel;
};

extern struct engine engine;

static inline struct span span_of_string(const zend_string *string)
{
    return (struct span){ZSTR_VAL(string), ZSTR_LEN(string)};
}

/* The document root as the start of a path, so empty if it is "/". */
struct span engine_root_prefix(void);

/* The rest of a path after that prefix, from its slash; NULL if the path lies elsewhere. */
const char *engine_path_below_root(const char *path);

/* Sends a message to the supervisor. If that fails, the supervisor is gone, and this process is about to be killed. */
void engine_tell(struct control_message message, struct span text);

/* Ends the engine before its first worker, with a text that names the cause and the cure. */
__attribute__((noreturn, format(printf, 1, 2))) void engine_refuse_to_start(const char *format, ...);
