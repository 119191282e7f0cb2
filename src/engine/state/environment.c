/* What putenv() sets. A request that calls it gets a copy of the environment, which is put in place while it runs. */
#include "engine/hooks/environment.h"
#include "engine/hooks/functions.h"
#include "engine/state/kinds.h"

struct environment {
    char **entries;
    HashTable settings; /* the entries that were set through it, by name; it owns them */
};

static WORKER_LOCAL struct environment *of_worker;
static WORKER_LOCAL struct environment *of_request;
static WORKER_LOCAL char **baseline;
static WORKER_LOCAL bool is_per_request;

static void free_setting(zval *setting)
{
    free(Z_PTR_P(setting));
}

static void free_environment(struct environment *environment)
{
    zend_hash_destroy(&environment->settings);
    free(environment->entries);
    free(environment);
}

/* libc caches what it derives from TZ and LANGUAGE. */
static void install(char **entries, const struct environment *changes)
{
    environment_set(entries);
    if (zend_hash_str_exists(&changes->settings, ZEND_STRL("TZ")))
        tzset();
    locale_forget_translations();
}

/* A setting without "=" removes the variable. */
static void change(struct environment **owner, const char *setting)
{
    if (*owner == NULL) {
        *owner = pecalloc(1, sizeof(struct environment), true);
        zend_hash_init(&(*owner)->settings, 0, NULL, free_setting, true);
    }
    struct environment *environment = *owner;
    size_t name_length = strcspn(setting, "=");
    size_t count = 0;
    char **current = environment_get();
    while (current[count] != NULL)
        count++;
    char **entries = pecalloc(count + 2, sizeof(char *), true);
    char **next = entries;
    for (size_t i = 0; i < count; i++) {
        if (strncmp(current[i], setting, name_length) != 0 || current[i][name_length] != '=')
            *next++ = current[i];
    }
    char *copy = pestrdup(setting, true);
    if (setting[name_length] == '=')
        *next = copy;
    environment_set(entries);
    zend_hash_str_update_ptr(&environment->settings, setting, name_length, copy);
    install(entries, environment);
    free(environment->entries);
    environment->entries = entries;
}

static ZEND_NAMED_FUNCTION(put_variable)
{
    zend_string *setting;
    ZEND_PARSE_PARAMETERS_START(1, 1)
    Z_PARAM_STR(setting)
    ZEND_PARSE_PARAMETERS_END();
    if (ZSTR_VAL(setting)[0] == '\0' || ZSTR_VAL(setting)[0] == '=') {
        zend_argument_value_error(1, "must have a valid syntax");
        RETURN_THROWS();
    }
    change(is_per_request && current_request != NULL ? &of_request : &of_worker, ZSTR_VAL(setting));
    RETURN_TRUE;
}

static void startup(void)
{
    environment_startup();
    function_hook("putenv", put_variable);
}

void environment_release_worker(void)
{
#ifdef ZTS
    environment_set(NULL);
    if (of_worker != NULL)
        free_environment(of_worker);
#endif
}

void environment_isolate_requests(void)
{
    is_per_request = true;
    /* Removes nothing, but makes a copy: libc would free an array of its own at a library's next setenv(). */
    change(&of_worker, "");
    baseline = environment_get();
}

static bool adopt(void)
{
    environment_isolate_requests();
    STATE_TRACK(of_request);
    return true;
}

static void suspend(void *saved)
{
    if (of_request != NULL)
        install(baseline, of_request);
}

static void resume(void *saved)
{
    if (of_request != NULL)
        install(of_request->entries, of_request);
}

void environment_end_request(void)
{
    if (of_request != NULL) {
        install(baseline, of_request);
        free_environment(of_request);
        of_request = NULL;
    }
}

const struct state_kind state_environment = {
    .name = "environment",
    .is_keepable = true,
    .startup = startup,
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = environment_end_request,
};
