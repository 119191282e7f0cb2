#include "cli/engine_file.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void add_fault(struct notes *faults, const char *path, const char *reason)
{
    notes_add(faults, "Cannot run the engine \"%s\": %s. Put yoke-engine beside yoke, or name it in PHP_ENGINE", path,
              reason);
}

int engine_file_open(const char *path, struct notes *faults)
{
    struct stat status;
    if (stat(path, &status) == 0 && (!S_ISREG(status.st_mode) || access(path, X_OK) < 0)) {
        add_fault(faults, path, "It is not an executable file");
        return -ENOEXEC;
    }
    int engine = open(path, O_RDONLY | O_CLOEXEC);
    if (engine < 0) {
        engine = -errno;
        add_fault(faults, path, strerror(-engine));
    }
    return engine;
}

bool engine_file_describe(const char *path, struct notes *faults)
{
    pid_t child;
    int status = 0;
    int error = posix_spawn(&child, path, NULL, NULL, (char *[]){"yoke-engine", "--describe", NULL}, environ);
    if (!error && waitpid(child, &status, 0) < 0)
        error = errno;
    if (error || status != 0)
        add_fault(faults, path, error ? strerror(error) : "It failed");
    return !error && status == 0;
}
