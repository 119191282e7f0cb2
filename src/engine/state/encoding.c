/* What mb_internal_encoding(), mb_http_output() and mb_substitute_character() set. */
#include "engine/compat/libphp.h"
#include "engine/state/kinds.h"

/* Where mbstring is a shared extension, PHP's own configuration does not say that it has regular expressions. */
#ifndef HAVE_MBREGEX
#define HAVE_MBREGEX 1
#endif
#if __has_include(<ext/mbstring/mbstring.h>)
#ifndef HAVE_MBSTRING
#define HAVE_MBSTRING 1
#endif
#include <ext/mbstring/mbstring.h>

static bool adopt(void)
{
    zend_mbstring_globals *mb = libphp_module_globals("mbstring", offsetof(zend_mbstring_globals, mb_regex_globals));
    if (mb == NULL)
        return false;
    STATE_TRACK(mb->current_internal_encoding);
    STATE_TRACK(mb->current_http_output_encoding);
    STATE_TRACK_RANGE(mb->current_filter_illegal_mode, mb->current_filter_illegal_substchar);
    /* Between these lies the converter of mb_output_handler(). */
    state_track_zeroed(&mb->illegalchars,
                       (size_t)((char *)&mb->http_output_conv_mimetypes - (char *)&mb->illegalchars));
    /* Without regular expressions, these two lie earlier by the size of the two fields for them. */
    size_t shift = libphp_module("mbstring")->globals_size < sizeof(*mb)
                       ? offsetof(zend_mbstring_globals, last_used_encoding_name) -
                             offsetof(zend_mbstring_globals, mb_regex_globals)
                       : 0;
    state_track((char *)&mb->internal_encoding_set - shift, 2 * sizeof(bool));
    return true;
}
#else
static bool adopt(void)
{
    if (libphp_module("mbstring") != NULL)
        log_warn("The engine was built without mbstring's header, so its encodings stay with the worker");
    return false;
}
#endif

const struct state_kind state_encoding = {.name = "encoding", .is_keepable = true, .adopt = adopt};
