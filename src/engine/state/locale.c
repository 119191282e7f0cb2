/* The locale. libc's setlocale() is replaced by one that sets only the calling worker's, and in a request only its. */
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>

#include <dlfcn.h>
#include <langinfo.h>
#include <locale.h>

/* glibc's count of changes that can alter a translation, by which gettext knows that its cache is stale. */
extern int _nl_msg_cat_cntr; // NOLINT

static const struct {
    int number;
    const char *name;
} categories[] = {
    {LC_CTYPE, "LC_CTYPE"},
    {LC_NUMERIC, "LC_NUMERIC"},
    {LC_TIME, "LC_TIME"},
    {LC_COLLATE, "LC_COLLATE"},
    {LC_MONETARY, "LC_MONETARY"},
    {LC_MESSAGES, "LC_MESSAGES"},
    {LC_PAPER, "LC_PAPER"},
    {LC_NAME, "LC_NAME"},
    {LC_ADDRESS, "LC_ADDRESS"},
    {LC_TELEPHONE, "LC_TELEPHONE"},
    {LC_MEASUREMENT, "LC_MEASUREMENT"},
    {LC_IDENTIFICATION, "LC_IDENTIFICATION"},
};

static WORKER_LOCAL locale_t baseline; /* NULL outside a worker */
static WORKER_LOCAL locale_t own;      /* the running request's, once it has set one */
static WORKER_LOCAL bool is_per_request;
static WORKER_LOCAL zend_string *baseline_ctype;
static WORKER_LOCAL char answer[ARRAY_LENGTH(categories) * 64];

static const char *category_name(locale_t locale, int category)
{
    return nl_langinfo_l(_NL_LOCALE_NAME(category), locale);
}

static char *describe(locale_t locale, int category)
{
    bool is_mixed = false;
    for (size_t i = 1; category == LC_ALL && i < ARRAY_LENGTH(categories); i++)
        is_mixed |= strcmp(category_name(locale, categories[i].number), category_name(locale, LC_CTYPE)) != 0;
    strlcpy(answer, is_mixed ? "" : category_name(locale, category == LC_ALL ? LC_CTYPE : category), sizeof(answer));
    for (size_t i = 0; is_mixed && i < ARRAY_LENGTH(categories); i++) {
        size_t length = strlen(answer);
        (void)snprintf(answer + length, sizeof(answer) - length, "%s%s=%s", i > 0 ? ";" : "", categories[i].name,
                       category_name(locale, categories[i].number));
    }
    return answer;
}

void locale_forget_translations(void)
{
    __atomic_add_fetch(&_nl_msg_cat_cntr, 1, __ATOMIC_RELAXED);
}

static void use(locale_t locale)
{
    uselocale(locale);
    locale_forget_translations();
}

LIBC_OVERRIDE char *setlocale(int category, const char *name)
{
    if (baseline == NULL)
        return ((char *(*)(int, const char *))dlsym(RTLD_NEXT, "setlocale"))(category, name);
    if (category < 0 || category > LC_IDENTIFICATION) {
        errno = EINVAL;
        return NULL;
    }
    locale_t current = own != NULL ? own : baseline;
    if (name == NULL)
        return describe(current, category);

    locale_t copy = duplocale(current);
    locale_t changed = copy != NULL ? newlocale(category == LC_ALL ? LC_ALL_MASK : 1 << category, name, copy) : NULL;
    if (changed == NULL) {
        if (copy != NULL)
            freelocale(copy);
        return NULL;
    }
    use(changed);
    locale_t *owner = is_per_request && current_request != NULL ? &own : &baseline;
    if (*owner != NULL)
        freelocale(*owner);
    *owner = changed;
    return describe(changed, category);
}

void locale_prepare_worker(void)
{
    baseline = duplocale(LC_GLOBAL_LOCALE);
    uselocale(baseline);
}

void locale_release_worker(void)
{
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(baseline);
    baseline = NULL;
}

static bool adopt(void)
{
    is_per_request = true;
    baseline_ctype = BG(ctype_string);
    STATE_TRACK(own);
    STATE_TRACK(BG(ctype_string));
    return true;
}

static void begin(void)
{
    if (baseline_ctype != NULL)
        zend_string_addref(baseline_ctype);
}

static void switch_to(locale_t locale)
{
    use(locale);
    zend_update_current_locale();
}

static void suspend(void *saved)
{
    if (own != NULL)
        switch_to(baseline);
}

static void resume(void *saved)
{
    if (own != NULL)
        switch_to(own);
}

static void end(void)
{
    if (BG(ctype_string) != NULL)
        zend_string_release(BG(ctype_string));
    if (own != NULL) {
        switch_to(baseline);
        freelocale(own);
    }
}

const struct state_kind state_locale = {
    .name = "locale",
    .is_keepable = true,
    .adopt = adopt,
    .begin = begin,
    .suspend = suspend,
    .resume = resume,
    .end = end,
};
