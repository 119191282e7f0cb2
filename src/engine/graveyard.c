#include "engine/graveyard.h"

#include "engine/connections/handles.h"
#include "engine/guard.h"

#include <zend_generators.h>

WORKER_LOCAL size_t graveyard_count;

static WORKER_LOCAL zend_refcounted **graves;
static WORKER_LOCAL size_t capacity;

void graveyard_add_counted(zend_refcounted *value)
{
    if (graveyard_count == capacity) {
        capacity = MAX(capacity * 2, 64);
        graves = perealloc(graves, capacity * sizeof(zend_refcounted *), true);
    }
    graves[graveyard_count++] = value;
}

void graveyard_add_exception(void)
{
    graveyard_add_counted((zend_refcounted *)EG(exception));
    EG(exception) = NULL;
}

/* Only their destructors give a suspended Fiber's stack back, and undo a generator's `yield from`. */
static bool needs_destructor(const zend_object *object)
{
    if (object->ce != zend_ce_generator)
        return object->ce == zend_ce_fiber || handles_need_destructor(object);
    const zend_execute_data *frame = ((const zend_generator *)object)->execute_data;
    return frame == NULL || !(frame->func->op_array.fn_flags & ZEND_ACC_HAS_FINALLY_BLOCK);
}

/* Marks every object as destructed, and returns those that were not, by handle. */
static zend_object **suspend_destructors(uint32_t count)
{
    zend_object **marked = pecalloc(count, sizeof(zend_object *), true);
    for (uint32_t handle = 1; handle < count; handle++) {
        zend_object *object = EG(objects_store).object_buckets[handle];
        if (IS_OBJ_VALID(object) && !(OBJ_FLAGS(object) & IS_OBJ_DESTRUCTOR_CALLED) && !needs_destructor(object)) {
            GC_ADD_FLAGS(object, IS_OBJ_DESTRUCTOR_CALLED);
            marked[handle] = object;
        }
    }
    return marked;
}

static void resume_destructors(zend_object **marked, uint32_t count)
{
    for (uint32_t handle = 1; handle < count; handle++) {
        if (marked[handle] != NULL && marked[handle] == EG(objects_store).object_buckets[handle])
            GC_DEL_FLAGS(marked[handle], IS_OBJ_DESTRUCTOR_CALLED);
    }
    free(marked);
}

static void release(zend_refcounted *value)
{
    if (GC_DELREF(value) == 0)
        rc_dtor_func(value);
    else
        gc_check_possible_root(value);
}

void graveyard_clear(void)
{
    uint32_t object_count = EG(objects_store).top;
    zend_object **marked = suspend_destructors(object_count);
    current_request->no_park_depth++;
    GUARD_TRY
    {
        while (graveyard_count > 0)
            release(graves[--graveyard_count]);
    }
    GUARD_END;
    current_request->no_park_depth--;
    resume_destructors(marked, object_count);
    if (graveyard_count == 0) {
        free(graves);
        graves = NULL;
        capacity = 0;
    }
}
