#include "engine/state/kinds.h"

/*
 * Ini comes first, since its handlers write to the cells of others, and since all the rest is wound up under the
 * request's own settings. Read from the bottom, this is the order in which PHP shuts a request down.
 */
// clang-format off
const struct state_kind *const state_table[] = {
    &state_ini,
    &state_connections,
    &state_opcache,
    &state_timezone,
    &state_encoding,
    &state_setters,
    &state_locale,
    &state_environment,
    &state_directory,
    &state_umask,
    &state_seed,
    &state_standard,
    &state_last_errors,
    &state_libxml,
    &state_mysqli,
    &state_url_rewriter,
    &state_sapi,
    &state_output,
    &state_handlers,
    &state_assertion,
    &state_ticks,
    &state_superglobals,
    &state_context,
    &state_session_handler,
    &state_session,
    &state_output_buffers,
    &state_revolt,
    &state_shutdown_functions,
    &state_executor,
};
// clang-format on

const size_t state_table_length = ARRAY_LENGTH(state_table);
