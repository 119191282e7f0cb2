#include "engine/timers.h"

#include "engine/engine.h"

static WORKER_LOCAL struct {
    struct timer **places;
    size_t count;
    size_t capacity;
} heap;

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
    if (++heap.count >= heap.capacity) {
        heap.capacity = MAX(heap.capacity * 2, 64);
        heap.places = perealloc(heap.places, heap.capacity * sizeof(struct timer *), true);
    }
    timer->due_ns = due_ns;
    settle(timer, heap.count);
}

void timer_clear(struct timer *timer)
{
    if (timer->place == 0)
        return;
    struct timer *last = heap.places[heap.count--];
    if (last != timer)
        settle(last, timer->place);
    timer->place = 0;
}

struct timer *timers_first(void)
{
    return heap.count > 0 ? heap.places[1] : NULL;
}

void timers_free(void)
{
    free(heap.places);
}
