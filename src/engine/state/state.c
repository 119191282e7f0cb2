#include "engine/state/state.h"

#include "engine/graveyard.h"
#include "engine/guard.h"
#include "engine/state/keep.h"

#define MAX_KINDS 40
#define MAX_CELLS 160
#define MAX_CELL_BYTES 4096

struct cell {
    void *address;
    uint16_t size;
    uint16_t offset; /* in an image of all cells */
};

struct row {
    const struct state_kind *kind;
    void (*end)(void);
    const struct cell *first_cell;
    const struct cell *end_cell;
    size_t saved_offset;
};

struct hooks {
    size_t count;
    void (*list[MAX_KINDS])(void);
};

/* The kinds in force on this worker. The hooks of the path that every request takes are listed without gaps. */
static WORKER_LOCAL struct {
    struct hooks begin;
    struct hooks activate;
    struct hooks finish;
    size_t row_count;
    size_t cell_count;
    size_t image_size;
    size_t saved_size;
    struct row rows[MAX_KINDS];
    struct cell cells[MAX_CELLS];
    char fresh[MAX_CELL_BYTES];
    char bootstrap[MAX_CELL_BYTES];
} table;

/* Most cells are a word or less, and a call to memcpy() would cost more than the copy. */
static inline void copy(void *to, const void *from, size_t size)
{
    if (size == 8)
        memcpy(to, from, 8);
    else if (size == 4)
        memcpy(to, from, 4);
    else if (size == 1)
        memcpy(to, from, 1);
    else
        memcpy(to, from, size);
}

static void load_cells(const struct cell *cell, const struct cell *end, const char *image)
{
    for (; cell < end; cell++)
        copy(cell->address, image + cell->offset, cell->size);
}

static void store_cells(const struct cell *cell, const struct cell *end, char *image)
{
    for (; cell < end; cell++)
        copy(image + cell->offset, cell->address, cell->size);
}

void state_track(void *cell, size_t size)
{
    if (table.cell_count == MAX_CELLS || size > MAX_CELL_BYTES - table.image_size)
        abort();
    table.cells[table.cell_count++] = (struct cell){cell, (uint16_t)size, (uint16_t)table.image_size};
    memcpy(table.bootstrap + table.image_size, cell, size);
    table.image_size += size;
}

void state_track_zeroed(void *cell, size_t size)
{
    state_track(cell, size);
    memset(cell, 0, size);
}

void state_refresh_cells(void)
{
    load_cells(table.cells, table.cells + table.cell_count, table.fresh);
}

void state_adopt_cells(void)
{
    store_cells(table.cells, table.cells + table.cell_count, table.fresh);
}

void state_release(zend_refcounted *value)
{
    if (GC_REFCOUNT(value) == 1) {
        graveyard_add_counted(value);
    } else {
        GC_DELREF(value);
        gc_check_possible_root(value);
    }
}

void state_startup(void)
{
    keep_check();
    for (size_t i = 0; i < state_table_length; i++) {
        if (state_table[i]->startup != NULL)
            state_table[i]->startup();
    }
}

static void add_hook(struct hooks *hooks, void (*hook)(void))
{
    if (hook != NULL)
        hooks->list[hooks->count++] = hook;
}

void state_adopt_baseline(void)
{
    for (size_t i = 0; i < state_table_length; i++) {
        const struct state_kind *kind = state_table[i];
        struct row row = {kind, kind->end, &table.cells[table.cell_count], NULL, table.saved_size};
        if ((kind->is_keepable && keep_includes(span_of(kind->name))) || !kind->adopt())
            continue;
        row.end_cell = &table.cells[table.cell_count];
        store_cells(row.first_cell, row.end_cell, table.fresh);
        table.rows[table.row_count++] = row;
        table.saved_size += ZEND_MM_ALIGNED_SIZE(kind->saved_size);
        add_hook(&table.begin, kind->begin);
        add_hook(&table.activate, kind->activate);
        add_hook(&table.finish, kind->finish);
    }
}

void state_restore_bootstrap(void)
{
    for (const struct row *row = table.rows; row < table.rows + table.row_count; row++) {
        load_cells(row->first_cell, row->end_cell, table.bootstrap);
        if (row->kind->restore != NULL)
            row->kind->restore();
    }
}

size_t state_saved_size(void)
{
    return table.saved_size + table.image_size;
}

static void activate_all(void)
{
    for (size_t i = 0; i < table.activate.count && EG(exception) == NULL; i++)
        table.activate.list[i]();
}

bool state_begin(void)
{
    for (size_t i = 0; i < table.begin.count; i++)
        table.begin.list[i]();
    return guard_call(activate_all);
}

/* Each hook runs once, whatever became of those before it. */
static void run_in_reverse(const struct hooks *hooks)
{
    for (volatile size_t left = hooks->count; left > 0; guard_settle()) {
        GUARD_TRY
        {
            do
                hooks->list[--left]();
            while (left > 0 && EG(exception) == NULL && !CG(unclean_shutdown));
        }
        GUARD_END;
    }
}

void state_end(void)
{
    run_in_reverse(&table.finish);
    current_request->no_park_depth++;
    for (const struct row *row = table.rows + table.row_count; row-- > table.rows;) {
        if (row->end != NULL)
            row->end();
        load_cells(row->first_cell, row->end_cell, table.fresh);
    }
    if (UNEXPECTED(!graveyard_is_empty())) {
        /* Even without destructors this can run PHP code, which needs state of its own. */
        for (size_t i = 0; i < table.begin.count; i++)
            table.begin.list[i]();
        guard_settle();
        state_end();
    }
}

void state_suspend(char *saved)
{
    for (const struct row *row = table.rows + table.row_count; row-- > table.rows;) {
        if (row->kind->suspend != NULL)
            row->kind->suspend(saved + row->saved_offset);
        store_cells(row->first_cell, row->end_cell, saved + table.saved_size);
        load_cells(row->first_cell, row->end_cell, table.fresh);
    }
}

void state_resume(char *saved)
{
    for (const struct row *row = table.rows; row < table.rows + table.row_count; row++) {
        load_cells(row->first_cell, row->end_cell, saved + table.saved_size);
        if (row->kind->resume != NULL)
            row->kind->resume(saved + row->saved_offset);
    }
}
