/* The object behind Yoke\context(). */
#include "engine/graveyard.h"
#include "engine/state/kinds.h"

static WORKER_LOCAL zend_object *context;

zend_object *context_object(void)
{
    if (context == NULL)
        context = zend_objects_new(zend_standard_class_def);
    return context;
}

void context_forget(void)
{
    context = NULL;
}

static bool adopt(void)
{
    STATE_TRACK_ZEROED(context);
    return true;
}

static void finish(void)
{
    zend_object *object = context;
    context = NULL;
    if (object != NULL)
        OBJ_RELEASE(object);
}

static void end(void)
{
    if (context != NULL)
        graveyard_add_counted((zend_refcounted *)context);
}

const struct state_kind state_context = {.name = "context", .adopt = adopt, .finish = finish, .end = end};
