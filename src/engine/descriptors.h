/* Parks requests until descriptors are ready. They are watched in the worker's epoll instance, and never altered. */
#pragma once

#include "engine/scheduler.h"

#include <sys/epoll.h>
#include <sys/poll.h>

/* How many descriptors parked requests are waiting for. */
extern WORKER_LOCAL size_t descriptors_awaited;

void descriptors_open(int epoll);
void descriptors_close(void);

/*
 * Sets `revents` to what was seen, which may be nothing, and which others may have used up by the time it returns.
 * POLLNVAL is for one that was closed meanwhile. WAIT_REFUSED means that the caller has to block.
 *
 * `may_keep` is for a stream socket that only close() will close. It stays in epoll, and once it has been read dry the
 * next wait for it costs no system call.
 */
enum wait_result descriptors_wait(struct pollfd *sources, size_t count, uint64_t until_ns, enum wait_kind kind,
                                  bool may_keep);

/* Both take any number. */
void descriptors_note_drained(int descriptor);
void descriptors_note_closed(int descriptor);

/* If so, neither end had closed it by scheduler_heard_ns(). */
bool descriptors_is_kept(int descriptor);

/* Takes an event of the epoll instance. Returns false if it is not ours: those have no data. */
bool descriptors_dispatch(const struct epoll_event *event);
