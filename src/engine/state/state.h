/*
 * All that PHP keeps in global variables and that must be a request's own, as a table of kinds. A leak between
 * requests is fixed by adding a kind, in a file of its own, to table.c.
 *
 * Most of a kind is plain memory. It names those cells once, and the table does the rest: it saves and restores them
 * around a park, and between requests they hold their *fresh* values, those that every request starts with. The hooks
 * are for what memory alone cannot do. Kinds begin and resume in the table's order, and suspend and end in reverse.
 */
#pragma once

#include "engine/request.h"

struct state_kind {
    const char *name;
    bool is_keepable;  /* WORKER_KEEP may leave it to the worker */
    size_t saved_size; /* room that suspend() needs besides the cells */

    /* Once in the host, to install hooks. */
    void (*startup)(void);

    /*
     * As the loop begins: tracks its cells, and then sets them to their fresh values. The bootstrap's own are put back
     * after the loop. Returns false if this PHP does not have the kind.
     */
    bool (*adopt)(void);

    /* Cannot fail and runs no PHP code. */
    void (*begin)(void);

    /* Once all have begun. It may run PHP code, and if that dies the later ones are skipped. */
    void (*activate)(void);

    /* Both see the request's own cells, and run no PHP code. */
    void (*suspend)(void *saved);
    void (*resume)(void *saved);

    /* The request's last chance to run PHP code: a save handler, a destructor. It may die. */
    void (*finish)(void);

    /* Once all have finished: frees what the cells own. A value that could have a destructor goes to the graveyard. */
    void (*end)(void);

    /* After the loop, with the bootstrap's cells back in place. */
    void (*restore)(void);
};

extern const struct state_kind *const state_table[];
extern const size_t state_table_length;

/* From adopt() only. */
void state_track(void *cell, size_t size);
#define STATE_TRACK(cell) state_track(&(cell), sizeof(cell)) // NOLINT(bugprone-sizeof-expression)
#define STATE_TRACK_RANGE(first, last) state_track(&(first), (size_t)((char *)(&(last) + 1) - (char *)&(first)))

/* Tracks a cell whose fresh value is all zeros. */
void state_track_zeroed(void *cell, size_t size);
#define STATE_TRACK_ZEROED(cell) state_track_zeroed(&(cell), sizeof(cell)) // NOLINT(bugprone-sizeof-expression)

/* For ini, whose handlers write to the cells of kinds that have left: undoes such writes, or makes them last. */
void state_refresh_cells(void);
void state_adopt_cells(void);

/* From end(): drops a reference, and leaves it to the graveyard only if it is the last. */
void state_release(zend_refcounted *value);

/* Once in the host. Refuses to start if WORKER_KEEP has a name that means nothing. */
void state_startup(void);

void state_adopt_baseline(void);
void state_restore_bootstrap(void);

/* How much room a parked request needs. Known once the baseline is adopted. */
size_t state_saved_size(void);

/* On the request's fiber. Returns false if the request died before its handler. */
bool state_begin(void);
void state_end(void);

/* From the scheduler, while no request is current. */
void state_suspend(char *saved);
void state_resume(char *saved);
