#include "engine/tasks/tasks.h"

#include "base/memory.h"
#include "engine/compat/libphp.h"
#include "engine/guard.h"
#include "engine/tasks/task.h"

void tasks_poll(void)
{
    outbox_collect();
    if (worker.post.runs_tasks && intake_update())
        task_wake_cancelled();
}

bool tasks_sleep(bool would_admit)
{
    if (!outbox_sleep())
        return false;
    return !worker.post.runs_tasks || !(intake_is_stale() || (would_admit && intake_has_task(worker.in_flight > 0)));
}

void tasks_release_worker(void)
{
    promises_release_worker();
    if (!tasks_are_in_use())
        return;
    outbox_close();
    intake_close();
    link_close();
}

bool tasks_have_room(void)
{
    /* However full the heap is, the task that is awaited may be one that only this worker can take. */
    return worker.in_flight < engine.setup.worker.async_max_fibers &&
           (worker_has_heap_to_spare() || promises_are_awaited());
}

static bool run_bootstrap(void)
{
    if (engine.setup.async_bootstrap[0] == '\0')
        return true;
    zend_file_handle script;
    volatile bool has_returned = false;
    zend_stream_init_filename(&script, engine.setup.async_bootstrap);
    GUARD_TRY
    {
        has_returned = zend_execute_scripts(ZEND_REQUIRE, NULL, 1, &script) == SUCCESS;
    }
    GUARD_END;
    zend_destroy_file_handle(&script);
    if (!has_returned)
        worker_note_boot_error("ASYNC_BOOTSTRAP called exit(). It must run to its end");
    return has_returned;
}

void tasks_serve(void)
{
    int error = intake_open();
    if (error < 0) {
        char *text = memory_format("A task worker cannot reach the pool: %s", strerror(-error));
        worker_note_boot_error(text);
        free(text);
        return;
    }
    /* So that a relative path means to a task what it means to a request. */
    if (engine.setup.is_classic)
        (void)VCWD_CHDIR(engine.setup.document_root);
    else
        (void)VCWD_CHDIR_FILE(engine.setup.entry_file);
    PG(during_request_startup) = false;
    task_set_time_limit(0);
    if (run_bootstrap() && worker.stage == WORKER_BOOTSTRAPPING && !worker.is_forked_child)
        worker_serve(&empty_fcall_info, &empty_fcall_info_cache);
}
