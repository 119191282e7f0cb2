/* A circular doubly linked list whose links live inside its items. The list owns nothing. */
#pragma once

#include <stdbool.h>

struct list {
    struct list *previous;
    struct list *next;
};

/* Makes an empty list, or a link that is in none. */
static inline void list_init(struct list *list)
{
    list->previous = list;
    list->next = list;
}

static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

/* Puts `link` before `position`, which is the end when `position` is the list itself. */
static inline void list_append(struct list *position, struct list *link)
{
    link->previous = position->previous;
    link->next = position;
    position->previous->next = link;
    position->previous = link;
}

/* Harmless on a link that is in no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves all of `from` to `to`, which need not be initialised. */
static inline void list_take_all(struct list *to, struct list *from)
{
    list_append(from, to);
    list_remove(from);
}
