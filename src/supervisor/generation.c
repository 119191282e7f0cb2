#include "supervisor/generation.h"

#include "base/log_writer.h"
#include "supervisor/launch.h"
#include "supervisor/pool.h"
#include "supervisor/reload.h"
#include "supervisor/tasks.h"
#include "supervisor/worker.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MESSAGES_PER_TURN 1024
/* For an engine with no worker left to shut PHP down. */
#define EXIT_PATIENCE_NS (5 * NS_PER_SECOND)
/* For what SIGKILL, or the death of the engine, should end at once. */
#define KILL_PATIENCE_NS NS_PER_SECOND

static void on_started(struct generation *generation, const struct control_packet *packet)
{
    if (generation->phase != GENERATION_STARTING)
        return;
    const struct control_message *message = &packet->message;
    generation->phase = GENERATION_BOOTING;
    generation->uses_threads = message->started.uses_threads;
    generation->post_max_size = message->started.post_max_size;
    const char *version = message->started.php_version;
    struct span version_text = {version, strnlen(version, sizeof(message->started.php_version))};
    /* Attempts that repeat by themselves would fill the log. */
    const struct reloads *reloads = &generation->supervisor->reloads;
    LOG_AT(reloads->is_boot_requested || reloads->failures.failures == 0 ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG,
           "PHP engine started", LOG_SPAN("php_version", version_text),
           LOG_TEXT("php_ini", packet->text_length > 0 ? packet->text : "(none)"),
           LOG_TEXT("workers", generation->uses_threads ? "threads" : "processes"),
           LOG_NUMBER("generation", generation->number), LOG_NUMBER("pid", generation->pid));
}

static void dispatch(struct generation *generation, const struct control_packet *packet)
{
    struct supervisor *supervisor = generation->supervisor;
    const struct control_message *message = &packet->message;
    if (message->kind == CONTROL_LOG) {
        log_writer_push(STDOUT_FILENO, (struct span){packet->text, packet->text_length});
        return;
    }
    supervisor_note_event(supervisor);
    if (message->kind == CONTROL_STARTED)
        on_started(generation, packet);
    else if (message->kind == CONTROL_START_FAILED)
        generation_fail(generation, packet->text);
    else if (message->kind == CONTROL_WANT_RELOAD)
        reload_for_opcache(generation);
    else if (message->seat < supervisor->seats && supervisor->workers[message->seat].generation == generation)
        worker_handle(&supervisor->workers[message->seat], packet);
}

static void read_messages(struct generation *generation)
{
    struct control_packet *packet = &generation->supervisor->packet;
    for (int i = 0; i < MESSAGES_PER_TURN && !generation->has_stream_ended; i++) {
        /* A reset says only that the engine left a message of ours unread. Its own still follow. */
        int result = control_receive(generation->control, packet);
        if (result == -EAGAIN)
            return;
        if (result == 0) {
            generation->has_stream_ended = true;
            uv_poll_stop(&generation->control_poll);
            supervisor_note_event(generation->supervisor);
        } else if (result > 0) {
            int descriptor = packet->descriptor;
            dispatch(generation, packet);
            if (descriptor >= 0)
                close(descriptor);
        }
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    if (status < 0)
        uv_poll_start(poll, UV_READABLE, on_readable);
    read_messages(poll->data);
}

void generation_start(struct supervisor *supervisor)
{
    char error[SUPERVISOR_ERROR_MAX];
    struct launched launched;
    if (launch_engine(supervisor, &launched, error) < 0) {
        reload_boot_failed(supervisor, error);
        return;
    }
    struct generation *generation =
        calloc(1, sizeof(*generation) + supervisor->config->workers_max * sizeof(struct worker *));
    if (generation == NULL || uv_poll_init(supervisor->loop, &generation->control_poll, launched.control) < 0) {
        kill(launched.pid, SIGKILL);
        waitpid(launched.pid, NULL, 0);
        close(launched.control);
        free(generation);
        reload_boot_failed(supervisor, "There is not enough memory to start the PHP engine");
        return;
    }
    generation->supervisor = supervisor;
    generation->number = ++supervisor->generations_started;
    generation->started_ns = supervisor->now_ns;
    generation->paths = launched.paths;
    generation->pid = launched.pid;
    generation->control = launched.control;
    generation->control_poll.data = generation;
    uv_poll_start(&generation->control_poll, UV_READABLE, on_readable);
    list_append(&supervisor->generations, &generation->link);
    supervisor->booting = generation;
}

static void step_down(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    generation->phase = GENERATION_ENDING;
    if (supervisor->serving == generation)
        supervisor->serving = NULL;
    if (supervisor->booting == generation)
        supervisor->booting = NULL;
}

/* Its workers are about to die with it, which is then no news. */
static void write_off_workers(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    step_down(generation);
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (supervisor->workers[seat].generation == generation)
            worker_write_off(&supervisor->workers[seat]);
    }
    generation->kill_ns = supervisor->now_ns + KILL_PATIENCE_NS;
}

void generation_kill(struct generation *generation)
{
    write_off_workers(generation);
    if (!generation->has_exited)
        kill(generation->pid, SIGKILL);
}

void generation_fail(struct generation *generation, const char *error)
{
    if (generation->supervisor->booting != generation)
        return;
    generation_kill(generation);
    reload_boot_failed(generation->supervisor, error);
}

void generation_retire(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    step_down(generation);
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (supervisor->workers[seat].generation == generation && !supervisor->workers[seat].runs_tasks)
            worker_dismiss(&supervisor->workers[seat]);
    }
}

static void take_over(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    if (supervisor->serving != NULL)
        generation_retire(supervisor->serving);
    supervisor->booting = NULL;
    supervisor->serving = generation;
    generation->phase = GENERATION_SERVING;
    generation->serving_ns = supervisor->now_ns;
    generation->handled_before = supervisor_requests_handled(supervisor);
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        if (supervisor->workers[seat].generation == generation)
            worker_release(&supervisor->workers[seat]);
    }
    reload_boot_succeeded(generation);
}

static void fail_by_exit(struct generation *generation, int wait_status)
{
    char error[SUPERVISOR_ERROR_MAX];
    const char *path = generation->supervisor->engine_path;
    if (generation->phase == GENERATION_BOOTING)
        snprintf(error, sizeof(error),
                 "The PHP engine %s while the application booted. Look for a crash in a PHP extension, or a lack of "
                 "memory",
                 launch_describe_exit(wait_status));
    else if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == CONTROL_EXIT_OTHER_BUILD)
        snprintf(error, sizeof(error),
                 "The PHP engine %s comes from another build of Yoke. Install yoke and yoke-engine from the same "
                 "build, and restart yoke: a reload is not enough after an upgrade",
                 path);
    else
        snprintf(error, sizeof(error),
                 "The PHP engine %s %s before PHP was up. Run it with --describe to check it, and check php.ini and "
                 "the extensions that it loads",
                 path, launch_describe_exit(wait_status));
    generation_fail(generation, error);
}

static void report_crash(struct generation *generation, int wait_status)
{
    struct supervisor *supervisor = generation->supervisor;
    log_error("PHP engine died", LOG_TEXT("cause", launch_describe_exit(wait_status)),
              LOG_NUMBER("generation", generation->number), LOG_NUMBER("pid", generation->pid));
    uint32_t dead = generation->pool_size;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        struct worker *worker = &supervisor->workers[seat];
        if (worker->generation != generation || worker->killed_ns != 0)
            continue;
        supervisor->stats.crashed++;
        if (counter_get(&worker_vitals(worker)->in_flight) > 0)
            worker_log(worker, LOG_LEVEL_ERROR, "Worker died", LOG_TEXT("cause", "its engine died"));
    }
    if (supervisor->serving == generation) {
        pool_log_dead_workers(supervisor, dead, 0);
        reload_after_crash(generation);
    }
}

static void on_exit_status(struct generation *generation, int wait_status)
{
    supervisor_note_event(generation->supervisor);
    generation->has_exited = true;
    read_messages(generation);
    if (generation->supervisor->booting == generation)
        fail_by_exit(generation, wait_status);
    else if (generation->phase == GENERATION_SERVING || (generation->kill_ns == 0 && wait_status != 0))
        report_crash(generation, wait_status);
    write_off_workers(generation);
}

static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
    return is_subreaper || getpid() == 1;
}

/* `which` is as for waitpid(). Returns whether a child was collected. */
static bool reap(struct supervisor *supervisor, int which)
{
    int wait_status;
    int pid = waitpid(which, &wait_status, WNOHANG);
    for (struct list *link = supervisor->generations.next; link != &supervisor->generations; link = link->next) {
        struct generation *generation = CONTAINER_OF(link, struct generation, link);
        if (generation->pid == pid && !generation->has_exited)
            on_exit_status(generation, wait_status);
    }
    return pid > 0;
}

void generations_reap(struct supervisor *supervisor)
{
    for (struct list *link = supervisor->generations.next; link != &supervisor->generations; link = link->next) {
        struct generation *generation = CONTAINER_OF(link, struct generation, link);
        if (!generation->has_exited)
            reap(supervisor, generation->pid);
    }
    while (adopts_orphans() && reap(supervisor, -1)) {
    }
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void generation_destroy(struct generation *generation)
{
    tasks_free(generation);
    list_remove(&generation->link);
    uv_close((uv_handle_t *)&generation->control_poll, on_closed);
    close(generation->control);
}

/* Whether all that is left of it are workers that we could not kill one by one. */
static bool has_only_undead_workers(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    uint64_t patience = generation->uses_threads ? 0 : KILL_PATIENCE_NS;
    for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
        const struct worker *worker = &supervisor->workers[seat];
        if (worker->generation == generation &&
            (worker->killed_ns == 0 || !supervisor_is_due(supervisor, worker->killed_ns + patience)))
            return false;
    }
    return true;
}

static void tick_ending(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    if (generation->has_exited && generation->has_stream_ended) {
        for (uint32_t seat = 0; seat < supervisor->seats; seat++) {
            if (supervisor->workers[seat].generation == generation)
                worker_vacate(&supervisor->workers[seat]);
        }
        generation_destroy(generation);
    } else if (generation->kill_ns != 0) {
        if (!supervisor_is_due(supervisor, generation->kill_ns))
            return;
        /* A process that PHP forked may hold the stream open, and with it the channel. */
        kill(-generation->pid, SIGKILL);
        generation_kill(generation);
    } else if (generation->seated == 0) {
        shutdown(generation->control, SHUT_WR);
        generation->kill_ns = supervisor->now_ns + EXIT_PATIENCE_NS;
    } else if (has_only_undead_workers(generation)) {
        generation_kill(generation);
    }
}

static void tick_starting(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    uint64_t seconds = supervisor->config->worker_boot_timeout_seconds;
    if (!supervisor_is_due(supervisor, generation->started_ns + seconds * NS_PER_SECOND))
        return;
    char error[SUPERVISOR_ERROR_MAX];
    snprintf(error, sizeof(error),
             "PHP did not start within %" PRIu64 " s. Check its extensions and opcache.preload, or raise "
             "WORKER_BOOT_TIMEOUT_SECONDS",
             seconds);
    generation_fail(generation, error);
}

void generations_tick(struct supervisor *supervisor)
{
    struct generation *booting = supervisor->booting;
    if (booting != NULL && booting->phase == GENERATION_STARTING)
        tick_starting(booting);
    else if (booting != NULL && booting->booted >= supervisor->config->workers_min)
        take_over(booting);

    for (struct list *link = supervisor->generations.next, *next; link != &supervisor->generations; link = next) {
        next = link->next;
        struct generation *generation = CONTAINER_OF(link, struct generation, link);
        tasks_tick(generation);
        if (generation->phase == GENERATION_ENDING)
            tick_ending(generation);
        else if (generation->has_stream_ended)
            kill(generation->pid, SIGKILL); /* It is exiting, or else it can no longer be told anything. */
    }
}
