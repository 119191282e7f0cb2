#include "engine/descriptors.h"

#include "engine/guard.h"

#define WATCHES_ON_STACK 4

/* Several requests can watch one descriptor, which epoll knows only once. */
struct watch {
    struct watch *next;
    struct request *request;
    int descriptor;
    uint32_t events;
    uint32_t seen;
};

struct entry {
    struct watch *first;
    uint32_t arming; /* tells its event from one that a closed descriptor of the same number left behind */
    bool is_kept;    /* epoll reports each arrival on it, and has not reported its end */
    bool is_drained; /* all that epoll has reported was read */
};

WORKER_LOCAL size_t descriptors_awaited;

static WORKER_LOCAL struct {
    int epoll;
    struct entry *entries; /* by descriptor */
    size_t capacity;
    uint32_t armings;
} watches;

void descriptors_open(int epoll)
{
    watches.epoll = epoll;
}

void descriptors_close(void)
{
    watches.capacity = 0;
    free(watches.entries);
}

static void make_room(size_t descriptor)
{
    if (descriptor < watches.capacity)
        return;
    size_t capacity = descriptor * 2 + 64;
    watches.entries = perealloc(watches.entries, capacity * sizeof(struct entry), true);
    memset(watches.entries + watches.capacity, 0, (capacity - watches.capacity) * sizeof(struct entry));
    watches.capacity = capacity;
}

bool descriptors_is_kept(int descriptor)
{
    return (size_t)descriptor < watches.capacity && watches.entries[descriptor].is_kept;
}

void descriptors_note_drained(int descriptor)
{
    if (descriptors_is_kept(descriptor))
        watches.entries[descriptor].is_drained = true;
}

void descriptors_note_closed(int descriptor)
{
    if ((size_t)descriptor >= watches.capacity)
        return;
    watches.entries[descriptor].is_kept = false;
    /* epoll forgets it without a word, and its number may be another's before they run. */
    for (struct watch *watch = watches.entries[descriptor].first; watch != NULL; watch = watch->next) {
        watch->seen |= POLLNVAL;
        scheduler_wake(watch->request);
    }
}

/*
 * Nothing is ever taken out of epoll: a descriptor that is not kept is armed for one event only, so the application may
 * close it in any way. Arming also reports what is there already, which an edge would not.
 */
static bool arm(int descriptor, bool may_keep)
{
    struct entry *entry = &watches.entries[descriptor];
    bool keeps = may_keep && entry->first->next == NULL && !(entry->first->events & (EPOLLOUT | EPOLLPRI));
    if (keeps && entry->is_kept && entry->is_drained)
        return true;
    entry->arming = ++watches.armings;
    struct epoll_event event = {.events = keeps ? EPOLLET | EPOLLRDHUP | EPOLLIN : EPOLLONESHOT,
                                .data.u64 = (uint64_t)entry->arming << 32 | ((uint32_t)descriptor + 1)};
    for (const struct watch *watch = entry->first; watch != NULL; watch = watch->next)
        event.events |= watch->events;
    bool is_armed = epoll_ctl(watches.epoll, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
                    epoll_ctl(watches.epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
    entry->is_kept = keeps && is_armed;
    entry->is_drained = false;
    return is_armed;
}

static bool add(struct watch *watch, struct pollfd source, bool may_keep)
{
    *watch = (struct watch){.request = current_request, .descriptor = source.fd, .events = (uint16_t)source.events};
    if (source.fd < 0)
        return true;
    make_room((size_t)source.fd);
    watch->next = watches.entries[source.fd].first;
    watches.entries[source.fd].first = watch;
    descriptors_awaited++;
    return arm(source.fd, may_keep);
}

static void drop(const struct watch *watch)
{
    if (watch->descriptor < 0)
        return;
    struct watch **link = &watches.entries[watch->descriptor].first;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    descriptors_awaited--;
}

enum wait_result descriptors_wait(struct pollfd *sources, size_t count, uint64_t until_ns, enum wait_kind kind,
                                  bool may_keep)
{
    struct watch on_stack[WATCHES_ON_STACK];
    struct watch *volatile own = count <= WATCHES_ON_STACK ? on_stack : pecalloc(count, sizeof(struct watch), true);
    volatile bool is_armed = true;
    for (size_t i = 0; i < count; i++)
        is_armed &= add(&own[i], sources[i], may_keep);

    volatile enum wait_result result = WAIT_REFUSED;
    volatile bool has_died = false;
    GUARD_TRY
    {
        if (is_armed)
            result = scheduler_wait_in_line(NULL, until_ns, kind);
    }
    GUARD_CATCH
    {
        has_died = true;
    }
    GUARD_END;

    for (size_t i = 0; i < count; i++) {
        sources[i].revents = (short)own[i].seen;
        drop(&own[i]);
    }
    if (own != on_stack)
        free(own);
    if (has_died)
        zend_bailout();
    return result;
}

bool descriptors_dispatch(const struct epoll_event *event)
{
    if (event->data.u64 == 0)
        return false;
    struct entry *entry = &watches.entries[(uint32_t)event->data.u64 - 1];
    bool is_current = entry->arming == event->data.u64 >> 32;
    if (is_current) {
        entry->is_drained = false;
        /* An end that came with the last bytes has no edge of its own. */
        entry->is_kept &= !(event->events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
    }
    for (struct watch *watch = entry->first; watch != NULL; watch = watch->next) {
        if (is_current)
            watch->seen |= event->events & (watch->events | EPOLLERR | EPOLLHUP);
        scheduler_wake(watch->request);
    }
    return true;
}
