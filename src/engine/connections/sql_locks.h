/*
 * Locks that belong to a database connection and not to a transaction. No server says unasked that it holds one, so
 * they are recognised in a statement's text. A false alarm costs a round trip at the request's end.
 */
#pragma once

#include "engine/connections/connection.h"

#define SQL_LOCKS_UNLOCK_POSTGRES "SELECT pg_advisory_unlock_all()"

bool sql_locks_are_held(const struct connection *connection);

/* `sql` may be NULL. */
void sql_locks_note(struct connection *connection, const zend_string *sql);

/* A client's `observe`. */
void sql_locks_observe(struct connection *connection, zend_execute_data *call, zval *result);
