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
    uint32_t arming; /* tells its event from one that a closed descriptor of the same number left behind */
};

WORKER_LOCAL size_t descriptors_awaited;

static WORKER_LOCAL struct {
    int epoll;
    struct watch **first; /* by descriptor */
    size_t capacity;
    uint32_t armings;
} watches;

void descriptors_open(int epoll)
{
    watches.epoll = epoll;
}

void descriptors_close(void)
{
    free(watches.first);
}

static void make_room(size_t descriptor)
{
    if (descriptor < watches.capacity)
        return;
    size_t capacity = descriptor * 2 + 64;
    watches.first = perealloc(watches.first, capacity * sizeof(struct watch *), true);
    memset(watches.first + watches.capacity, 0, (capacity - watches.capacity) * sizeof(struct watch *));
    watches.capacity = capacity;
}

/* For one event only. So nothing is ever taken out of epoll, and the application may close what it likes. */
static bool arm(int descriptor)
{
    struct epoll_event event = {.events = EPOLLONESHOT,
                                .data.u64 = (uint64_t)++watches.armings << 32 | ((uint32_t)descriptor + 1)};
    for (struct watch *watch = watches.first[descriptor]; watch != NULL; watch = watch->next) {
        event.events |= watch->events;
        watch->arming = watches.armings;
    }
    return epoll_ctl(watches.epoll, EPOLL_CTL_MOD, descriptor, &event) == 0 ||
           epoll_ctl(watches.epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

static bool add(struct watch *watch, struct pollfd source)
{
    *watch = (struct watch){.request = current_request, .descriptor = source.fd, .events = (uint16_t)source.events};
    if (source.fd < 0)
        return true;
    make_room((size_t)source.fd);
    watch->next = watches.first[source.fd];
    watches.first[source.fd] = watch;
    descriptors_awaited++;
    return arm(source.fd);
}

static void drop(const struct watch *watch)
{
    if (watch->descriptor < 0)
        return;
    struct watch **link = &watches.first[watch->descriptor];
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    descriptors_awaited--;
}

enum wait_result descriptors_wait(struct pollfd *sources, size_t count, uint64_t until_ns, enum wait_kind kind)
{
    struct watch on_stack[WATCHES_ON_STACK];
    struct watch *volatile own = count <= WATCHES_ON_STACK ? on_stack : pecalloc(count, sizeof(struct watch), true);
    volatile bool is_armed = true;
    for (size_t i = 0; i < count; i++)
        is_armed &= add(&own[i], sources[i]);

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
    for (struct watch *watch = watches.first[(uint32_t)event->data.u64 - 1]; watch != NULL; watch = watch->next) {
        if (watch->arming == event->data.u64 >> 32)
            watch->seen = event->events & (watch->events | EPOLLERR | EPOLLHUP);
        scheduler_wake(watch->request);
    }
    return true;
}
