/*
 * Ties the objects of the database and cURL extensions to their connections, and guards every call on them. Freeing a
 * statement can talk to the server too, so an object that is dropped while another request has its connection is left
 * for that request to free.
 */
#pragma once

#include "engine/connections/connection.h"

/* Once in the host. */
void handles_startup(void);

/* Borrowed. NULL unless a guarded call has met the object. */
struct connection *handles_connection_of(const zend_object *object);

/* An object through which to ask the connection, or NULL. Borrowed. */
zend_object *handles_root(const struct connection *connection);

/* Keeps the object until the owner of its connection lets go. */
void handles_keep(zend_object *object);

/* For the owner. It can run destructors. */
void handles_free_orphans(struct connection *connection);

/* Whether it must be destructed even after a fatal error. That then runs no code of the script's. */
bool handles_need_destructor(const zend_object *object);

/* Whether the running request made the object. */
bool handles_is_own(const zend_object *object);

/* The guard itself, for a client that puts a wrapper of its own around a function. */
ZEND_NAMED_FUNCTION(handles_call);
