/* Settings that can be reached only through a function that both reads and writes them. */
#include "engine/compat/libphp.h"
#include "engine/errors.h"
#include "engine/hooks/functions.h"
#include "engine/state/keep.h"
#include "engine/state/kinds.h"

#include <zend_exceptions.h>

static struct setter {
    const char *name;
    const char *kept_with;
    zif_handler original;
} setters[] = {
    {"mb_detect_order", "encoding", NULL},
    {"mb_regex_encoding", "encoding", NULL},
    {"mb_regex_set_options", "encoding", NULL},
#ifndef ZTS
    /* libc has one for the whole process. */
    {"textdomain", "locale", NULL},
#endif
};

/* A bit for each that the running request has set. */
static WORKER_LOCAL uint32_t changed;
static WORKER_LOCAL zval baselines[ARRAY_LENGTH(setters)];

static ZEND_NAMED_FUNCTION(call_setter)
{
    size_t i = 0;
    while (strcmp(ZSTR_VAL(EX(func)->common.function_name), setters[i].name) != 0)
        i++;
    if (current_request != NULL && ZEND_NUM_ARGS() > 0 && !errors_are_silenced())
        changed |= 1U << i;
    setters[i].original(INTERNAL_FUNCTION_PARAM_PASSTHRU);
}

static void startup(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(setters); i++) {
        if (!keep_includes(span_of(setters[i].kept_with)))
            setters[i].original = function_hook(setters[i].name, call_setter);
    }
}

static void get(size_t i, zval *value)
{
    libphp_call(setters[i].name, &EG(uninitialized_zval), value);
}

static bool adopt(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(setters); i++)
        get(i, &baselines[i]);
    STATE_TRACK(changed);
    return true;
}

static void set(size_t i, zval *value)
{
    libphp_call(setters[i].name, value, NULL);
    zend_clear_exception();
}

static void suspend(void *saved)
{
    for (size_t i = 0; changed >> i != 0; i++) {
        if (changed & 1U << i) {
            get(i, (zval *)saved + i);
            set(i, &baselines[i]);
        }
    }
}

static void resume(void *saved)
{
    for (size_t i = 0; changed >> i != 0; i++) {
        if (changed & 1U << i) {
            set(i, (zval *)saved + i);
            zval_ptr_dtor((zval *)saved + i);
        }
    }
}

static void end(void)
{
    for (size_t i = 0; changed >> i != 0; i++) {
        if (changed & 1U << i)
            set(i, &baselines[i]);
    }
}

static void restore(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(setters); i++)
        zval_ptr_dtor(&baselines[i]);
}

const struct state_kind state_setters = {
    .name = "setters",
    .saved_size = sizeof(zval[ARRAY_LENGTH(setters)]),
    .startup = startup,
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = end,
    .restore = restore,
};
