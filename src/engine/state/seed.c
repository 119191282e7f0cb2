/*
 * The generator behind mt_rand(), rand() and shuffle(). Requests share it while nobody has chosen its seed. One that
 * has takes its state along, and leaves the generator to seed itself anew.
 */
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

#include <ext/random/php_random.h>

#if PHP_VERSION_ID >= 80400
#define GENERATOR (&RANDOM_G(mt19937))
#else
#define GENERATOR ((php_random_status_state_mt19937 *)RANDOM_G(mt19937)->state)
#endif

static zif_handler php_seed_function;

static WORKER_LOCAL bool is_chosen;
static WORKER_LOCAL php_random_status_state_mt19937 *baseline; /* NULL unless the bootstrap chose a seed */

static ZEND_NAMED_FUNCTION(seed_generator)
{
    php_seed_function(INTERNAL_FUNCTION_PARAM_PASSTHRU);
    /* Without a seed, a bootstrap only asks for randomness, and must not give every request the same numbers. */
    is_chosen = current_request != NULL || (ZEND_NUM_ARGS() > 0 && Z_TYPE_P(ZEND_CALL_ARG(execute_data, 1)) != IS_NULL);
}

static void startup(void)
{
    /* One is an alias of the other, but either may be disabled. */
    zif_handler alias = function_hook("srand", seed_generator);
    zif_handler original = function_hook("mt_srand", seed_generator);
    php_seed_function = original != NULL ? original : alias;
}

static void forget(void)
{
    RANDOM_G(mt19937_seeded) = false;
    GENERATOR->mode = MT_RAND_MT19937;
}

static php_random_status_state_mt19937 *take(void)
{
    php_random_status_state_mt19937 *state = memcpy(pemalloc(sizeof(*state), true), GENERATOR, sizeof(*state));
    forget();
    return state;
}

static void put(const php_random_status_state_mt19937 *state)
{
    *GENERATOR = *state;
    RANDOM_G(mt19937_seeded) = true;
}

static bool adopt(void)
{
    if (is_chosen)
        baseline = take();
    STATE_TRACK(is_chosen);
    return true;
}

static void begin(void)
{
    if (baseline != NULL)
        put(baseline);
}

static void suspend(void *saved)
{
    if (is_chosen)
        *(void **)saved = take();
}

static void resume(void *saved)
{
    if (is_chosen) {
        put(*(void **)saved);
        free(*(void **)saved);
    }
}

static void end(void)
{
    if (is_chosen)
        forget();
}

static void restore(void)
{
    begin();
    free(baseline);
}

const struct state_kind state_seed = {
    .name = "seed",
    .is_keepable = true,
    .saved_size = sizeof(void *),
    .startup = startup,
    .adopt = adopt,
    .begin = begin,
    .suspend = suspend,
    .resume = resume,
    .end = end,
    .restore = restore,
};
