#include "engine/worker.h"

#include "base/clock.h"
#include "engine/classic.h"
#include "engine/compat/heap.h"
#include "engine/compat/opcache.h"
#include "engine/deadline.h"
#include "engine/recycle.h"
#include "engine/scheduler.h"
#include "engine/state/kinds.h"
#include "engine/tasks/tasks.h"

#include <SAPI.h>
#include <php_main.h>

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>

WORKER_LOCAL struct worker worker;

static WORKER_LOCAL char *boot_error;
static WORKER_LOCAL zend_file_handle entry_script;

/* The supervisor takes the end of the control stream for the end of the engine, so no child may hold it open. */
static void detach_forked_child(void)
{
    static struct channel_vitals unseen;
    if (worker.stage == WORKER_ABSENT)
        return;
    worker.is_forked_child = true;
    worker.vitals = &unseen;
    dup3(STDIN_FILENO, CONTROL_SOCKET_FD, O_CLOEXEC);
}

void worker_startup(void)
{
    pthread_atfork(NULL, NULL, detach_forked_child);
}

void worker_tell(struct control_message message)
{
    message.seat = worker.post.seat;
    engine_tell(message, SPAN(""));
}

void worker_note_boot_error(const char *text)
{
    if (boot_error == NULL)
        boot_error = strdup(text);
}

static void report_failed_boot(void)
{
    const char *text = boot_error != NULL
                           ? boot_error
                           : "The entry script ended without entering the request loop. Call "
                             "oxphp_worker() or OxPHP\\Server\\Worker::current()->serve() in it. For Symfony or "
                             "Laravel, name the application's folder and no script.";
    engine_tell((struct control_message){.kind = CONTROL_BOOT_FAILED, .seat = worker.post.seat}, span_of(text));
}

static void run_entry_script(void)
{
    zend_stream_init_filename(&entry_script, engine.setup.entry_file);
    entry_script.primary_script = true;
    php_execute_script(&entry_script);
    zend_destroy_file_handle(&entry_script);
}

/* PHP would keep the file open until the script ends, and pass it on to child processes. */
static void close_entry_script(void)
{
    zend_destroy_file_handle(&entry_script);
    zend_stream_init_filename(&entry_script, engine.setup.entry_file);
}

void worker_run(struct worker_post post)
{
    worker = (struct worker){
        .stage = WORKER_BOOTSTRAPPING,
        .post = post,
        .is_classic = engine.setup.is_classic && !post.runs_tasks,
        .start_time = (double)clock_unix_ns() / NS_PER_SECOND,
    };
    channel_back_init(&worker.back, &engine.channel, post.seat);
    worker.vitals = &worker.back.seat->vitals;
    prctl(PR_SET_NAME, post.runs_tasks ? "yoke-tasks" : "yoke-worker");
    deadline_prepare_worker();
    worker_tell((struct control_message){.kind = CONTROL_SPAWNED, .spawned = {getpid(), gettid()}});

    SG(request_info).path_translated = engine.setup.entry_file;
    SG(sapi_headers).http_response_code = 200;
    heap_prepare_worker();
    session_prepare_worker();
    locale_prepare_worker();
    int error = scheduler_open();
    if (error < 0) {
        worker_note_boot_error("A worker cannot create its epoll instance. Raise the limit on open files.");
        report_failed_boot();
    } else if (worker.is_classic) {
        classic_serve();
        scheduler_close();
    } else {
        if (php_request_startup() == SUCCESS) {
            opcache_prepare_worker();
            if (post.runs_tasks)
                tasks_serve();
            else
                run_entry_script();
        }
        if (worker.stage == WORKER_BOOTSTRAPPING && !worker.is_forked_child)
            report_failed_boot();
        php_request_shutdown(NULL);
        scheduler_close();
    }
    if (worker.is_forked_child)
        _exit(EG(exit_status));
    tasks_release_worker();
    locale_release_worker();
    environment_release_worker();
    deadline_release_worker();
    free(boot_error);
    worker.stage = WORKER_ABSENT;
}

void worker_serve(const zend_fcall_info *handler, const zend_fcall_info_cache *cache)
{
    worker.handler = *handler;
    worker.handler_cache = *cache;
    if (!worker.post.runs_tasks)
        close_entry_script();
    state_adopt_baseline();
    recycle_begin();
    worker.stage = WORKER_IN_LOOP;
    /* Asked before it is ready, the supervisor knows that a reload would only run into the same again. */
    opcache_check_restart();
    worker_tell((struct control_message){.kind = CONTROL_READY, .ready = {worker.prefers_dynamic_pool}});

    scheduler_run();

    worker.stage = WORKER_AFTER_LOOP;
    state_restore_bootstrap();
    deadline_restart();
    worker_tell((struct control_message){.kind = CONTROL_LEFT});
}
