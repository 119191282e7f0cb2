#include "engine/hooks/environment.h"

#include "engine/engine.h"

#include <unistd.h>

#ifndef ZTS

void environment_startup(void)
{
}

char **environment_get(void)
{
    return environ;
}

void environment_set(char **entries)
{
    environ = entries;
}

#else

#include <php_variables.h>

#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>

/* libc has one environment for the process. It stays as it was, and all that reads it is sent to the thread's. */
static char **process_entries;
static WORKER_LOCAL char **thread_entries;

char **environment_get(void)
{
    if (thread_entries != NULL)
        return thread_entries;
    return process_entries != NULL ? process_entries : environ;
}

void environment_set(char **entries)
{
    thread_entries = entries;
}

LIBC_OVERRIDE char *getenv(const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environment_get(); entry != NULL && *entry != NULL; entry++) {
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    }
    return NULL;
}

/* proc_open() passes `environ` unless the script gave it an environment, which is then on PHP's heap. */
LIBC_OVERRIDE int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                               const posix_spawnattr_t *attributes, char *const arguments[], char *const entries[])
{
    __typeof__(posix_spawnp) *libc_spawn = dlsym(RTLD_NEXT, "posix_spawnp");
    bool is_inherited = thread_entries != NULL && entries != NULL && !is_zend_ptr(entries);
    return libc_spawn(pid, file, actions, attributes, arguments, is_inherited ? thread_entries : entries);
}

static void adopt_in_child(void)
{
    environ = environment_get();
}

static void import_entries(zval *array)
{
    for (char **entry = environment_get(); *entry != NULL; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals != NULL && equals != *entry)
            add_assoc_string_ex(array, *entry, (size_t)(equals - *entry), equals + 1);
    }
}

void environment_startup(void)
{
    process_entries = environ;
    php_import_environment_variables = import_entries;
    pthread_atfork(NULL, NULL, adopt_in_child);
}

#endif
