/*
 * PHP's files handler empties a session's file before it writes. A worker that is killed in between loses the session,
 * and ext4 takes the pair for a replacement, which it starts to flush. Data that covers all of the old needs neither.
 */
#pragma once

#include "engine/state/session_globals.h"

/* For the files handler, one that writes in place where it can. Any other, or NULL, is returned as it is. */
const ps_module *session_files_in_place(const ps_module *handler);

/* Does that to the request's handlers. For classic mode, which has no proxies. */
void session_files_install(void);
