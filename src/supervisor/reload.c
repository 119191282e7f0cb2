#include "supervisor/reload.h"

#include "supervisor/generation.h"
#include "supervisor/pool.h"

#include <stdlib.h>
#include <sys/param.h>

#define RETRY_FIRST_NS (100 * NS_PER_MS)
#define RETRY_LONGEST_NS (5 * NS_PER_SECOND)
#define EARLY_CRASH_NS NS_PER_SECOND

#define OPCACHE_FIRST_NS NS_PER_SECOND
#define OPCACHE_LONGEST_NS (3600 * NS_PER_SECOND)
/* A cache that lasted this long was not restarted by the cause that restarted the one before it. */
#define OPCACHE_CALM_NS (60 * NS_PER_SECOND)
#define OPCACHE_RELOADS_WORTH_A_WARNING 4

/* An editor saves in several steps, and a checkout changes many files. */
#define FILE_QUIET_NS (50 * NS_PER_MS)
/* Past this, a boot is not waited for once a file has changed: the change may be the cure for its hang. */
#define SUPERSEDE_NS (2 * NS_PER_SECOND)
#define MAX_BOOTS_WITH_CHANGES 3

struct waiter {
    struct list link;
    void (*done)(void *context, const char *error);
    void *context;
};

void reload_init(struct reloads *reloads)
{
    *reloads = (struct reloads){.due_ns = CLOCK_NEVER};
    list_init(&reloads->waiting);
    list_init(&reloads->attached);
}

static void tell_waiters(struct list *waiters, const char *error)
{
    for (struct list *link = waiters->next, *next; link != waiters; link = next) {
        next = link->next;
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        list_remove(link);
        waiter->done(waiter->context, error);
        free(waiter);
    }
}

void supervisor_reload(struct supervisor *supervisor, void (*done)(void *context, const char *error), void *context)
{
    supervisor_note_event(supervisor);
    if (done != NULL) {
        struct waiter *waiter = malloc(sizeof(*waiter));
        if (waiter == NULL) {
            done(context, "There is not enough memory to reload");
            return;
        }
        *waiter = (struct waiter){.done = done, .context = context};
        list_append(&supervisor->reloads.waiting, &waiter->link);
    }
    supervisor->reloads.due_ns = supervisor->now_ns;
}

void reload_for_file(void *context, const char *path)
{
    struct supervisor *supervisor = context;
    struct reloads *reloads = &supervisor->reloads;
    supervisor_note_event(supervisor);
    if (supervisor->booting == NULL) {
        reloads->boots_with_changes = 0;
    } else if (reloads->last_changed_generation != supervisor->booting->number) {
        reloads->last_changed_generation = supervisor->booting->number;
        if (++reloads->boots_with_changes == MAX_BOOTS_WITH_CHANGES)
            log_warn("A watched file changes during every boot, so this change starts no reload. Have the application "
                     "write it to a folder that is not watched, such as var or cache",
                     LOG_TEXT("path", path));
    }
    if (reloads->boots_with_changes >= MAX_BOOTS_WITH_CHANGES)
        return;
    if (reloads->due_ns == CLOCK_NEVER)
        log_info("File changed, reloading", LOG_TEXT("path", path));
    reloads->due_ns = supervisor->now_ns + FILE_QUIET_NS;
}

void reload_for_opcache(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    if (generation->resets_opcache_at_boot || generation->wants_reload_ns != 0)
        return;
    if (generation == supervisor->booting) {
        generation->resets_opcache_at_boot = true;
        log_warn("OPcache asks for a restart while the application boots, which a reload would only repeat. Remove "
                 "opcache_reset() from the bootstrap, or raise opcache.memory_consumption");
    } else if (generation == supervisor->serving) {
        generation->wants_reload_ns = supervisor->now_ns;
        if (supervisor->now_ns - generation->serving_ns >= OPCACHE_CALM_NS)
            supervisor->reloads.opcache = (struct backoff){0};
    }
}

void reload_after_crash(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    supervisor->reloads.failures = (struct backoff){0};
    if (supervisor->now_ns - generation->serving_ns >= EARLY_CRASH_NS ||
        supervisor_requests_handled(supervisor) != generation->handled_before)
        supervisor->reloads.crashes = (struct backoff){0};
    else
        backoff_fail(&supervisor->reloads.crashes, supervisor->now_ns, NS_PER_MS, RETRY_LONGEST_NS);
}

void reload_boot_succeeded(struct generation *generation)
{
    struct supervisor *supervisor = generation->supervisor;
    struct reloads *reloads = &supervisor->reloads;
    if (supervisor->stats.generation != 0) {
        supervisor->stats.reloads++;
        log_info("Reload complete", LOG_NUMBER("generation", generation->number),
                 LOG_NUMBER("duration_ms", (supervisor->now_ns - generation->started_ns) / NS_PER_MS));
    }
    supervisor->stats.generation = generation->number;
    reloads->failures = (struct backoff){0};
    supervisor->events.serving(supervisor->events.context, generation->post_max_size, &generation->paths);
    tell_waiters(&reloads->attached, NULL);
}

void reload_boot_failed(struct supervisor *supervisor, const char *error)
{
    struct reloads *reloads = &supervisor->reloads;
    bool has_served = supervisor->stats.generation != 0;
    enum log_level level =
        reloads->is_boot_requested || reloads->failures.failures == 0 ? LOG_LEVEL_ERROR : LOG_LEVEL_DEBUG;
    if (supervisor->config->watch)
        LOG_AT(level, "The application failed to boot; waiting for a change", LOG_TEXT("error", error));
    else if (supervisor->serving != NULL)
        LOG_AT(level, "Reload failed; the previous generation keeps serving", LOG_TEXT("error", error));
    else if (has_served)
        LOG_AT(level, "A new PHP engine failed to boot; retrying with back-off", LOG_TEXT("error", error));
    else
        reloads->has_given_up = true;
    supervisor->stats.failed_reloads += has_served;
    backoff_fail(&reloads->failures, supervisor->now_ns, RETRY_FIRST_NS, RETRY_LONGEST_NS);
    supervisor_tick_within(supervisor, 0);
    supervisor->events.boot_failed(supervisor->events.context, error);
    tell_waiters(&reloads->attached, error);
}

static void begin_boot(struct supervisor *supervisor, bool is_requested)
{
    struct reloads *reloads = &supervisor->reloads;
    reloads->due_ns = CLOCK_NEVER;
    reloads->held_ns = 0;
    reloads->is_boot_requested = is_requested;
    while (!list_is_empty(&reloads->waiting)) {
        struct list *link = reloads->waiting.next;
        list_remove(link);
        list_append(&reloads->attached, link);
    }
    generation_start(supervisor);
}

static bool has_sound_generation(const struct supervisor *supervisor)
{
    return supervisor->serving != NULL && !supervisor->serving->is_spoiled;
}

/* Those that drain now are gone within their window. The wait ends there, or recycles could keep it up for ever. */
static bool must_wait_for_room(struct supervisor *supervisor)
{
    struct reloads *reloads = &supervisor->reloads;
    if (!has_sound_generation(supervisor) || pool_has_room_for_reload(supervisor))
        return false;
    if (reloads->held_ns == 0) {
        reloads->held_ns = supervisor->now_ns;
        log_info("Reload waits for earlier workers to finish their requests. `yoke status` shows what they run");
    }
    return !supervisor_is_due(supervisor, reloads->held_ns + supervisor->config->worker_drain_seconds * NS_PER_SECOND);
}

static void reload_for_opcache_when_due(struct supervisor *supervisor)
{
    struct backoff *spacing = &supervisor->reloads.opcache;
    if (supervisor->serving->wants_reload_ns == 0 || !supervisor_is_due(supervisor, spacing->retry_ns) ||
        must_wait_for_room(supervisor))
        return;
    backoff_fail(spacing, supervisor->now_ns, OPCACHE_FIRST_NS, OPCACHE_LONGEST_NS);
    log_info("OPcache asks for a restart, reloading");
    if (spacing->failures == OPCACHE_RELOADS_WORTH_A_WARNING)
        log_warn("OPcache keeps asking for a restart, so each reload waits twice as long as the last. Raise "
                 "opcache.memory_consumption and opcache.max_accelerated_files, or call opcache_reset() less often");
    begin_boot(supervisor, false);
}

/* A generation that takes the place of a dead one is still wanted by the requests that are queued. */
static void stop_reloading(struct supervisor *supervisor)
{
    struct reloads *reloads = &supervisor->reloads;
    reloads->due_ns = CLOCK_NEVER;
    tell_waiters(&reloads->attached, "The server is shutting down");
    tell_waiters(&reloads->waiting, "The server is shutting down");
    if (supervisor->booting != NULL && (has_sound_generation(supervisor) || supervisor->stats.generation == 0 ||
                                        supervisor->phase == SUPERVISOR_STOPPING))
        generation_kill(supervisor->booting);
}

static bool needs_generation(const struct supervisor *supervisor)
{
    if (has_sound_generation(supervisor) || supervisor->phase == SUPERVISOR_STOPPING)
        return false;
    return supervisor->phase == SUPERVISOR_RUNNING ||
           (supervisor->stats.generation != 0 && channel_front_depth(supervisor->front) > 0);
}

void reload_tick(struct supervisor *supervisor)
{
    struct reloads *reloads = &supervisor->reloads;
    if (supervisor->phase != SUPERVISOR_RUNNING)
        stop_reloading(supervisor);
    if (reloads->has_given_up)
        return;
    bool is_requested = supervisor_is_due(supervisor, reloads->due_ns);
    if (supervisor->booting != NULL) {
        if (!is_requested || !supervisor->config->watch ||
            !supervisor_is_due(supervisor, supervisor->booting->started_ns + SUPERSEDE_NS))
            return;
        generation_kill(supervisor->booting);
    }
    if (is_requested) {
        if (!must_wait_for_room(supervisor))
            begin_boot(supervisor, true);
    } else if (needs_generation(supervisor)) {
        if (supervisor_is_due(supervisor, MAX(reloads->failures.retry_ns, reloads->crashes.retry_ns)))
            begin_boot(supervisor, false);
    } else if (supervisor->phase == SUPERVISOR_RUNNING) {
        reload_for_opcache_when_due(supervisor);
    }
}
