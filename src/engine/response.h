/*
 * A request's response, on its way into the channel. It stays the worker's, with a status that can still change, until
 * it is flushed, outgrows its slot or ends. Call these only for the running request, and only if it has a client.
 */
#pragma once

#include "engine/request.h"

/* Writes the final head from PHP's status and headers. */
void response_send_head(struct request *request);

/* Sends PHP's headers so far with a 1xx status, and leaves them in place. Returns false if it cannot. */
bool response_send_interim(struct request *request, uint16_t status);

void response_write(struct request *request, struct span bytes);

/* Sends the head and all output that has left PHP's buffers. Ends the request if its client is missed. */
void response_flush(struct request *request);

bool response_is_stream(const struct request *request);

/* Sets the status of a request that failed, if that is still possible. The script may yet choose another. */
void response_fail(struct request *request, uint16_t status);

/* Delivers the rest and gives up the slot. Harmless the second time. */
void response_end(struct request *request);

/* Puts a short answer of the server's in place of all output that is not yet published. */
void response_replace(struct channel_job *job, uint16_t status);
