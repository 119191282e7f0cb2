#include "supervisor/launch.h"

#include "base/version.h"
#include "supervisor/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_NOT_EXECUTED 127

struct plan {
    char directory[PATH_MAX];
    /* The engine's descriptors, each at the index that it is to have there. The executable follows them. */
    int descriptors[CONTROL_FIRST_LOOP_BELL_FD + CHANNEL_MAX_LOOPS + 1];
    int count;
    size_t text_length;
    union {
        struct control_setup setup;
        char text[CONTROL_TEXT_MAX];
    };
};

static int resolve(const char *path, bool is_folder, char resolved[PATH_MAX])
{
    struct stat status;
    if (realpath(path, resolved) == NULL || stat(resolved, &status) < 0)
        return -errno;
    if (is_folder != S_ISDIR(status.st_mode))
        return is_folder ? -ENOTDIR : -EISDIR;
    return access(resolved, is_folder ? X_OK : R_OK) < 0 ? -errno : 0;
}

static int resolve_setting(const char *name, const char *path, bool is_folder, const char *cure,
                           char resolved[PATH_MAX], char *error)
{
    int result = path != NULL ? resolve(path, is_folder, resolved) : 0;
    if (result == -EACCES)
        snprintf(error, SUPERVISOR_ERROR_MAX,
                 "%s %s cannot be read by the user that PHP runs as (uid %u): %s. Give that user access to it and to "
                 "the folders above it, or choose another user with --user",
                 name, path, geteuid(), strerror(-result));
    else if (result < 0)
        snprintf(error, SUPERVISOR_ERROR_MAX, "%s %s cannot be used: %s. Set it to %s", name, path, strerror(-result),
                 cure);
    return result;
}

/* Root often starts the server from a folder that is closed to the user it becomes. */
static void choose_directory(const struct config *config, struct plan *plan)
{
    int result = resolve(config->working_directory, true, plan->directory);
    if (result == 0)
        return;
    const char *entry_file = plan->setup.entry_file;
    const char *slash = strrchr(entry_file, '/');
    snprintf(plan->directory, PATH_MAX, "%.*s/", slash != NULL ? (int)(slash - entry_file) : 0, entry_file);
    log_warn("PHP cannot use the folder that yoke was started in, and works in the entry file's folder instead. "
             "Start yoke from a folder that PHP's user can enter",
             LOG_TEXT("path", config->working_directory), LOG_TEXT("error", strerror(-result)));
}

static int plan_setup(const struct supervisor *supervisor, struct plan *plan, char *error)
{
    const struct config *config = supervisor->config;
    struct control_setup *setup = &plan->setup;
    setup->geometry = supervisor->front->channel.geometry;
    setup->worker = config->worker;
    setup->is_classic = !config->worker_mode;
    setup->workers_max = (uint32_t)config->workers_max;
    setup->has_no_root = config->entry_only;
    setup->log_level = config->log_level;
    setup->log_format = config->log_format;
    if (config->php_ini != NULL)
        snprintf(setup->php_ini, sizeof(setup->php_ini), "%s", config->php_ini);

    struct span defines = span_of(config->php_defines != NULL ? config->php_defines : "");
    plan->text_length = sizeof(*setup) + defines.length;
    if (plan->text_length > sizeof(plan->text)) {
        snprintf(error, SUPERVISOR_ERROR_MAX, "The -d options take more than %zu bytes. Move them to a php.ini file",
                 sizeof(plan->text) - sizeof(*setup));
        return -E2BIG;
    }
    memcpy(plan->text + sizeof(*setup), defines.data, defines.length);

    int result = 0;
    if (config->entry_file != NULL)
        result = resolve_setting("ENTRY_FILE", config->entry_file, false, "the application's entry file",
                                 setup->entry_file, error);
    if (result == 0)
        result = resolve_setting("DOCUMENT_ROOT", config->document_root, true, "the application's public folder",
                                 setup->document_root, error);
    if (result == 0)
        result = resolve_setting("ASYNC_BOOTSTRAP", config->async_bootstrap, false, "a PHP file, such as an autoloader",
                                 setup->async_bootstrap, error);
    /* PHP would pass over a php.ini that it cannot read, and run with its defaults. */
    if (result == 0 && config->php_ini != NULL && access(config->php_ini, R_OK) < 0) {
        result = -errno;
        snprintf(error, SUPERVISOR_ERROR_MAX,
                 "--php-ini %s cannot be read: %s. Name a file that the user PHP runs as (uid %u) can read",
                 config->php_ini, strerror(-result), geteuid());
    }
    if (result == 0)
        choose_directory(config, plan);
    return result;
}

static _Noreturn void fail_in_child(int control, const char *path)
{
    char text[PATH_MAX + 256];
    snprintf(
        text, sizeof(text),
        "The PHP engine %s could not be started: %s. Check that it is executable, or set PHP_ENGINE to one that is",
        path, strerrordesc_np(errno));
    control_send(control, &(struct control_message){.kind = CONTROL_START_FAILED}, span_of(text), -1);
    _exit(EXIT_NOT_EXECUTED);
}

static _Noreturn void become_engine(struct plan *plan, const char *path)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    int control = plan->descriptors[CONTROL_SOCKET_FD];
    if (setsid() < 0 || chdir(plan->directory) < 0)
        fail_in_child(control, path);

    /* Out of the way first, since one descriptor's place may be taken by another. */
    int executable = plan->count - 1;
    for (int i = 0; i < plan->count; i++) {
        if ((plan->descriptors[i] = fcntl(plan->descriptors[i], F_DUPFD, plan->count)) < 0)
            fail_in_child(control, path);
    }
    for (int i = 0; i < plan->count; i++)
        dup3(plan->descriptors[i], i, i == executable ? O_CLOEXEC : 0);
    closefrom(plan->count);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    char *const arguments[] = {(char *)path, "--serve", (char *)yoke_build_id, NULL};
    execv(path, arguments);
    fexecve(executable, arguments, environ);
    fail_in_child(CONTROL_SOCKET_FD, path);
}

/* Signals stay blocked until the child has dropped our handlers, which would write to our loop's pipe. */
static int fork_engine(struct plan *plan, const char *path)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int pid = fork();
    if (pid == 0)
        become_engine(plan, path);
    int result = pid < 0 ? -errno : pid;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

/* Whatever it opened is in `plan` and `control`, even after a failure. */
static int plan_descriptors(struct supervisor *supervisor, struct plan *plan, int *control)
{
    const struct channel *channel = &supervisor->front->channel;
    int *descriptors = plan->descriptors;
    descriptors[CONTROL_MEMORY_FD] = supervisor->front->memory;
    plan->count = CONTROL_FIRST_LOOP_BELL_FD;
    for (uint32_t loop = 0; loop < channel->geometry.loops; loop++)
        descriptors[plan->count++] = channel->loop_bells[loop];
    descriptors[plan->count++] = supervisor->engine;

    if ((descriptors[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0)
        return -errno;
    for (int target = STDOUT_FILENO; target <= STDERR_FILENO; target++) {
        if ((descriptors[target] = output_open(supervisor->loop, &supervisor->outputs, target)) < 0)
            return descriptors[target];
    }
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *control = pair[0];
    descriptors[CONTROL_SOCKET_FD] = pair[1];
    if (fcntl(*control, F_SETFL, O_NONBLOCK) < 0)
        return -errno;
    return control_send(*control, &(struct control_message){.kind = CONTROL_SETUP},
                        (struct span){plan->text, plan->text_length}, -1);
}

int launch_engine(struct supervisor *supervisor, struct launched *launched, char error[SUPERVISOR_ERROR_MAX])
{
    struct plan plan = {.descriptors = {-1, -1, -1, -1}, .text = {0}};
    int result = plan_setup(supervisor, &plan, error);
    if (result < 0)
        return result;

    memcpy(launched->paths.document_root, plan.setup.document_root, PATH_MAX);
    memcpy(launched->paths.entry_file, plan.setup.entry_file, PATH_MAX);
    launched->control = -1;
    result = plan_descriptors(supervisor, &plan, &launched->control);
    if (result == 0)
        result = launched->pid = fork_engine(&plan, supervisor->engine_path);
    for (int i = 0; i <= CONTROL_SOCKET_FD; i++) {
        if (plan.descriptors[i] >= 0)
            close(plan.descriptors[i]);
    }
    if (result >= 0)
        return 0;
    if (launched->control >= 0)
        close(launched->control);
    snprintf(error, SUPERVISOR_ERROR_MAX,
             "The PHP engine could not be started: %s. Check the limits on processes, open files and memory",
             strerror(-result));
    return result;
}

const char *launch_describe_exit(int wait_status)
{
    static char words[64];
    if (!WIFSIGNALED(wait_status))
        snprintf(words, sizeof(words), "exited with status %d", WEXITSTATUS(wait_status));
    else if (sigabbrev_np(WTERMSIG(wait_status)) != NULL)
        snprintf(words, sizeof(words), "was killed by SIG%s", sigabbrev_np(WTERMSIG(wait_status)));
    else
        snprintf(words, sizeof(words), "was killed by signal %d", WTERMSIG(wait_status));
    return words;
}
