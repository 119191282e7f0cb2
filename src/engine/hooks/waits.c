/*
 * libc's waits, as PHP and its libraries call them. In a request they end at its deadline or on the supervisor's order:
 * the request is made to unwind, and the call fails with ECANCELED. Where RUNTIME_HOOKS covers the call that waits, the
 * request parks meanwhile. Outside a request they are libc's. Each is built on a sibling that is not replaced.
 */
#include "engine/hooks/waits.h"

#include "engine/connections/connection.h"
#include "engine/deadline.h"
#include "engine/descriptors.h"

#include <sys/file.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

#define FIRST_LOCK_RETRY_NS (50 * NS_PER_US)
#define LONGEST_LOCK_RETRY_NS (4 * NS_PER_MS)

struct wait {
    /* Waits at most that long, for ever if NULL. Returns as poll() does. */
    int (*attempt)(const struct wait *wait, const struct timespec *timeout);
    struct pollfd *sources;
    size_t count;
    fd_set *sets[3];
    bool is_exclusive;   /* it is for one socket, which no other request can read meanwhile */
    bool follows_a_send; /* by a database's driver, so the reply is hardly there yet */
};

static int fail(int error)
{
    errno = error;
    return -1;
}

static int cancel(void)
{
    return fail(ECANCELED);
}

static int wait_until(const struct wait *wait, uint64_t until_ns)
{
    for (uint64_t now_ns = clock_now_ns();; now_ns = clock_now_ns()) {
        uint64_t wake_ns = until_ns;
        if (waits_are_timed()) {
            if (deadline_enforce(now_ns, false))
                return cancel();
            wake_ns = MIN(wake_ns, deadline_current());
            channel_back_flush(&worker.back);
        }
        struct timespec timeout = clock_to_timespec(wake_ns > now_ns ? wake_ns - now_ns : 0);
        deadline_take_interrupt();
        int result = wait->attempt(wait, wake_ns != CLOCK_NEVER ? &timeout : NULL);
        bool is_ours = result == 0 ? wake_ns < until_ns : result < 0 && errno == EINTR && deadline_take_interrupt();
        if (!is_ours)
            return result;
    }
}

static bool is_network_read(const struct wait *wait)
{
    int domain = AF_UNIX;
    for (size_t i = 0; i < wait->count; i++) {
        getsockopt(wait->sources[i].fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)});
        if ((wait->sources[i].events & POLLOUT) || domain == AF_UNIX)
            return false;
    }
    return true;
}

static bool may_park(const struct wait *wait)
{
    enum call_kind kind = call_current_kind();
    if (kind == CALL_UNKNOWN || kind == CALL_SLEEP || kind == CALL_BLOCKING || !scheduler_can_park())
        return false;
    /* A save handler's query may wait for a lock whose holder, on another worker, waits for a parked request here. */
    if (current_request->lock_wait_depth > 0 && worker.in_flight > 1)
        return true;
    if (kind == CALL_CURL)
        return hooks_include(HOOK_CURL);
    if (kind == CALL_CONNECT || hooks_include(HOOK_NET))
        return hooks_include(HOOK_NET);
    return hooks_include(HOOK_STREAMS) && (wait->sources == NULL || is_network_read(wait));
}

/* `sources` are what the wait is for, in poll()'s terms. */
static int park_until(const struct wait *wait, struct pollfd *sources, size_t count, uint64_t until_ns)
{
    for (bool is_worth_asking = !wait->follows_a_send;; is_worth_asking = true) {
        uint64_t now_ns = scheduler_read_clock();
        /* A request whose replies always come at once must end on time too. */
        if (deadline_enforce(now_ns, false))
            return cancel();
        int result = is_worth_asking ? wait->attempt(wait, &(struct timespec){0}) : 0;
        if (result > 0 || (result < 0 && errno != EINTR) || (is_worth_asking && now_ns >= until_ns))
            return result;
        enum wait_result outcome = descriptors_wait(sources, count, until_ns, WAIT_EXCLUSIVE, wait->follows_a_send);
        if (outcome == WAIT_CANCELLED)
            return cancel();
        if (outcome == WAIT_REFUSED)
            return wait_until(wait, until_ns);
        if (wait->is_exclusive && sources[0].revents != 0)
            return 1;
        for (size_t i = 0; wait->sources == NULL && i < count; i++) {
            if (sources[i].revents & POLLNVAL)
                return fail(EBADF);
        }
    }
}

static int attempt_poll(const struct wait *wait, const struct timespec *timeout)
{
    return ppoll(wait->sources, wait->count, timeout, NULL);
}

static int cut(int descriptor)
{
    deadline_cut_socket(descriptor);
    if (call_current_kind() != CALL_UNKNOWN && call_current_kind() != CALL_CURL)
        current_request->call.was_cut = true;
    return cancel();
}

LIBC_OVERRIDE int poll(struct pollfd *sources, nfds_t count, int timeout_ms)
{
    if (timeout_ms == 0)
        return ppoll(sources, count, &(struct timespec){0}, NULL);
    struct wait wait = {.attempt = attempt_poll, .sources = sources, .count = count};
    enum call_kind kind = call_current_kind();
    wait.is_exclusive = count == 1 && kind != CALL_UNKNOWN && kind != CALL_CURL;
    wait.follows_a_send = wait.is_exclusive && kind == CALL_QUERY && current_request->last_socket < 0;
    uint64_t until_ns = timeout_ms < 0 ? CLOCK_NEVER : clock_now_ns() + (uint64_t)timeout_ms * NS_PER_MS;
    int result = may_park(&wait) ? park_until(&wait, sources, count, until_ns) : wait_until(&wait, until_ns);
    if (wait.is_exclusive)
        current_request->last_socket = sources[0].fd;
    /* One descriptor is a stream's or a driver's own wait. Libraries that wait on several close their own. */
    return result < 0 && errno == ECANCELED && count == 1 ? cut(sources[0].fd) : result;
}

int waits_until_ready(int descriptor, short events)
{
    struct wait wait = {.attempt = attempt_poll, .sources = &(struct pollfd){descriptor, events, 0}, .count = 1};
    int result = may_park(&wait) ? park_until(&wait, wait.sources, 1, CLOCK_NEVER) : wait_until(&wait, CLOCK_NEVER);
    return result < 0 && errno == ECANCELED ? cut(descriptor) : result;
}

/* What a fortified caller's poll() compiles to. */
int __poll_chk(struct pollfd *sources, nfds_t count, int timeout_ms, size_t size); // NOLINT

LIBC_OVERRIDE int __poll_chk(struct pollfd *sources, nfds_t count, int timeout_ms, size_t size) // NOLINT
{
    if (size / sizeof(struct pollfd) < count)
        abort();
    return poll(sources, count, timeout_ms);
}

/* The sets can be shorter than an fd_set. */
static size_t set_size(const struct wait *wait)
{
    return MIN((wait->count + NFDBITS - 1) / NFDBITS * sizeof(fd_mask), sizeof(fd_set));
}

/* An attempt that times out would empty the sets, and the wait may go on. */
static int attempt_select(const struct wait *wait, const struct timespec *timeout)
{
    fd_set before[3];
    size_t size = set_size(wait);
    for (size_t i = 0; i < 3; i++) {
        if (wait->sets[i] != NULL)
            memcpy(&before[i], wait->sets[i], size);
    }
    int result = pselect((int)wait->count, wait->sets[0], wait->sets[1], wait->sets[2], timeout, NULL);
    for (size_t i = 0; result == 0 && i < 3; i++) {
        if (wait->sets[i] != NULL)
            memcpy(wait->sets[i], &before[i], size);
    }
    return result;
}

static int park_in_select(const struct wait *wait, uint64_t until_ns)
{
    static const short events[] = {POLLIN, POLLOUT, POLLPRI};
    struct pollfd sources[FD_SETSIZE];
    size_t count = 0;
    for (int descriptor = 0; descriptor < (int)wait->count; descriptor++) {
        int wanted = 0;
        for (size_t i = 0; i < 3; i++)
            wanted |= wait->sets[i] != NULL && FD_ISSET(descriptor, wait->sets[i]) ? events[i] : 0;
        if (wanted != 0)
            sources[count++] = (struct pollfd){descriptor, (short)wanted, 0};
    }
    return park_until(wait, sources, count, until_ns);
}

static uint64_t time_after(time_t seconds, long ns)
{
    return clock_after(clock_now_ns() + (uint64_t)ns, (uint64_t)seconds, NS_PER_SECOND);
}

static struct timespec time_left(uint64_t until_ns)
{
    uint64_t now_ns = clock_now_ns();
    return clock_to_timespec(until_ns > now_ns ? until_ns - now_ns : 0);
}

LIBC_OVERRIDE int select(int count, fd_set *restrict readable, fd_set *restrict writable, fd_set *restrict exceptional,
                         struct timeval *restrict timeout)
{
    if (count < 0 || (timeout != NULL && (timeout->tv_sec < 0 || timeout->tv_usec < 0)))
        return fail(EINVAL);
    struct wait wait = {.attempt = attempt_select, .count = (size_t)count, .sets = {readable, writable, exceptional}};
    uint64_t until_ns = timeout != NULL ? time_after(timeout->tv_sec, timeout->tv_usec * 1000) : CLOCK_NEVER;
    bool parks = (timeout == NULL || timerisset(timeout)) && count <= FD_SETSIZE && may_park(&wait);
    int result = parks ? park_in_select(&wait, until_ns) : wait_until(&wait, until_ns);
    for (size_t i = 0; result == 0 && i < 3; i++) {
        if (wait.sets[i] != NULL)
            memset(wait.sets[i], 0, set_size(&wait));
    }
    if (timeout != NULL) {
        struct timespec left = time_left(until_ns);
        *timeout = (struct timeval){left.tv_sec, left.tv_nsec / 1000};
    }
    return result;
}

static int sleep_until(uint64_t until_ns)
{
    if (call_current_kind() == CALL_SLEEP) {
        connections_yield();
        scheduler_read_clock();
        return scheduler_sleep(until_ns, WAIT_OVERLAPPING) == WAIT_CANCELLED ? cancel() : 0;
    }
    /* A save handler that sleeps is waiting for a lock, which a parked request of this worker may be the key to. */
    if (current_request != NULL && current_request->lock_wait_depth > 0)
        return scheduler_sleep(until_ns, WAIT_EXCLUSIVE) == WAIT_CANCELLED ? cancel() : 0;
    return wait_until(&(struct wait){.attempt = attempt_poll}, until_ns);
}

LIBC_OVERRIDE int nanosleep(const struct timespec *duration, struct timespec *left)
{
    if (duration->tv_sec < 0 || duration->tv_nsec < 0 || duration->tv_nsec >= (long)NS_PER_SECOND)
        return fail(EINVAL);
    uint64_t until_ns = time_after(duration->tv_sec, duration->tv_nsec);
    int result = sleep_until(until_ns);
    if (result < 0 && left != NULL)
        *left = time_left(until_ns);
    return result;
}

LIBC_OVERRIDE int usleep(useconds_t microseconds)
{
    return sleep_until(clock_now_ns() + microseconds * NS_PER_US);
}

LIBC_OVERRIDE unsigned sleep(unsigned seconds)
{
    struct timespec left = {0};
    return nanosleep(&(struct timespec){.tv_sec = seconds}, &left) < 0 ? (unsigned)left.tv_sec : 0;
}

/* The holder may be a parked request of this worker, or be waiting for one, so those must run meanwhile. */
LIBC_OVERRIDE int flock(int descriptor, int operation)
{
    if (current_request == NULL || (operation & LOCK_NB))
        return (int)syscall(SYS_flock, descriptor, operation);
    for (uint64_t pause_ns = FIRST_LOCK_RETRY_NS;; pause_ns = MIN(pause_ns * 2, LONGEST_LOCK_RETRY_NS)) {
        int result = (int)syscall(SYS_flock, descriptor, operation | LOCK_NB);
        if (result == 0 || errno != EWOULDBLOCK)
            return result;
        if (scheduler_sleep(scheduler_read_clock() + pause_ns, WAIT_EXCLUSIVE) == WAIT_CANCELLED)
            return cancel();
    }
}
