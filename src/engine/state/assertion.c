/* The callback for failed assertions, set by assert_options() or assert.callback. */
#include "engine/compat/libphp.h"
#include "engine/recycle.h"
#include "engine/state/kinds.h"

static WORKER_LOCAL zval *callback;
static WORKER_LOCAL bool is_dropping;

static bool adopt(void)
{
    /* The variables are private: the callback, the name from php.ini, and then that of assert.active. */
    const zend_ini_entry *entry = libphp_ini_entry("assert.active");
    if (entry == NULL || (size_t)entry->mh_arg1 != sizeof(zval) + sizeof(char *))
        return false;
    callback = (zval *)libphp_ini_globals(entry);
    STATE_TRACK(*callback);
    return true;
}

static void begin(void)
{
    Z_TRY_ADDREF_P(callback);
}

static void finish(void)
{
    if (!Z_REFCOUNTED_P(callback))
        return;
    zval own = *callback;
    ZVAL_UNDEF(callback);
    current_request->no_park_depth++;
    is_dropping = true;
    zval_ptr_dtor(&own);
    is_dropping = false;
    current_request->no_park_depth--;
}

static void end(void)
{
    /* The callback is then half freed. */
    if (UNEXPECTED(is_dropping)) {
        is_dropping = false;
        recycle_now("a request was ended while an ini setting was being put back");
    }
    if (Z_REFCOUNTED_P(callback))
        state_release(Z_COUNTED_P(callback));
}

const struct state_kind state_assertion = {
    .name = "assertion", .is_keepable = true, .adopt = adopt, .begin = begin, .finish = finish, .end = end};
