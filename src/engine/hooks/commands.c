/*
 * Waits for commands. One that a request is waiting for when it is ended is killed, since nobody would be left to reap
 * it. libc's popen() would not tell its pid, nor give it the environment of a worker that is a thread.
 */
#include "engine/hooks/calls.h"
#include "engine/hooks/environment.h"
#include "engine/hooks/waits.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

struct command {
    struct command *next;
    FILE *pipe;
    pid_t pid;
};

static WORKER_LOCAL struct command *commands;

static int spawn_shell(const char *line, int pipe_end, int standard_descriptor, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    char *arguments[] = {"sh", "-c", "--", (char *)line, NULL};
    posix_spawn_file_actions_init(&actions);
    int error = posix_spawn_file_actions_adddup2(&actions, pipe_end, standard_descriptor)
                    ?: posix_spawn(pid, "/bin/sh", &actions, NULL, arguments, environment_get());
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}

LIBC_OVERRIDE FILE *popen(const char *line, const char *mode)
{
    int ends[2];
    bool writes = strchr(mode, 'w') != NULL;
    if (writes == (strchr(mode, 'r') != NULL) || mode[strspn(mode, "rwe")] != '\0') {
        errno = EINVAL;
        return NULL;
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    struct command command = {.next = commands, .pipe = fdopen(ends[writes], writes ? "w" : "r")};
    int error = command.pipe != NULL
                    ? spawn_shell(line, ends[!writes], writes ? STDIN_FILENO : STDOUT_FILENO, &command.pid)
                    : -errno;
    close(ends[!writes]);
    if (error < 0) {
        (void)(command.pipe != NULL ? fclose(command.pipe) : close(ends[writes]));
        errno = -error;
        return NULL;
    }
    commands = pemalloc(sizeof(*commands), true);
    *commands = command;
    return command.pipe;
}

static pid_t reap(pid_t pid, int *status)
{
    pid_t result = wait4(pid, status, WNOHANG, NULL);
    if (result != 0)
        return result;
    int process = waits_are_timed() ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
    if (process >= 0) {
        while ((result = waits_until_ready(process, POLLIN)) < 0 && errno == EINTR)
            continue;
        if (result < 0 && errno == ECANCELED)
            kill(pid, SIGKILL);
        close(process);
    }
    while ((result = wait4(pid, status, 0, NULL)) < 0 && errno == EINTR)
        continue;
    return result;
}

LIBC_OVERRIDE int pclose(FILE *pipe)
{
    struct command **link = &commands;
    while (*link != NULL && (*link)->pipe != pipe)
        link = &(*link)->next;
    if (*link == NULL) {
        errno = ECHILD;
        return -1;
    }
    struct command command = **link;
    int status;
    free(*link);
    *link = command.next;
    (void)fclose(pipe);
    return reap(command.pid, &status) < 0 ? -1 : status;
}

LIBC_OVERRIDE pid_t waitpid(pid_t pid, int *status, int options)
{
    bool is_for_command = pid > 0 && options == 0 && call_current_kind() == CALL_BLOCKING;
    return is_for_command ? reap(pid, status) : wait4(pid, status, options, NULL);
}
