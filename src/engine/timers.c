#include "engine/timers.h"

#include "engine/engine.h"

#define IN_QUEUE SIZE_MAX

/* Most timers are deadlines, which come in order. They queue, since each step in the heap touches another request. */
static WORKER_LOCAL struct list queue;

static WORKER_LOCAL struct {
    struct timer **places;
    size_t count;
    size_t capacity;
} heap;

void timers_open(void)
{
    list_init(&queue);
}

static struct timer *queued(struct list *link)
{
    return link != &queue ? CONTAINER_OF(link, struct timer, in_queue) : NULL;
}

static void put(struct timer *timer, size_t place)
{
    heap.places[place] = timer;
    timer->place = place;
}

/* Moves the hole at `place` up or down to where `timer` belongs. */
static void settle(struct timer *timer, size_t place)
{
    for (; place > 1 && timer->due_ns < heap.places[place / 2]->due_ns; place /= 2)
        put(heap.places[place / 2], place);
    for (size_t child = place * 2; child <= heap.count; child = place * 2) {
        child += child < heap.count && heap.places[child + 1]->due_ns < heap.places[child]->due_ns;
        if (timer->due_ns <= heap.places[child]->due_ns)
            break;
        put(heap.places[child], place);
        place = child;
    }
    put(timer, place);
}

void timer_set(struct timer *timer, uint64_t due_ns)
{
    timer->due_ns = due_ns;
    if (list_is_empty(&queue) || queued(queue.previous)->due_ns <= due_ns) {
        timer->place = IN_QUEUE;
        list_append(&queue, &timer->in_queue);
        return;
    }
    if (++heap.count >= heap.capacity) {
        heap.capacity = MAX(heap.capacity * 2, 64);
        heap.places = perealloc(heap.places, heap.capacity * sizeof(struct timer *), true);
    }
    settle(timer, heap.count);
}

void timer_clear(struct timer *timer)
{
    if (timer->place == IN_QUEUE) {
        list_remove(&timer->in_queue);
    } else if (timer->place != 0) {
        struct timer *last = heap.places[heap.count--];
        if (last != timer)
            settle(last, timer->place);
    }
    timer->place = 0;
}

struct timer *timers_first(void)
{
    struct timer *first = queued(queue.next);
    return heap.count > 0 && (first == NULL || heap.places[1]->due_ns < first->due_ns) ? heap.places[1] : first;
}

void timers_free(void)
{
    free(heap.places);
}
