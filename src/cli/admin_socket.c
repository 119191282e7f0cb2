#include "cli/admin_socket.h"

#include "base/memory.h"

#include <errno.h>
#include <glob.h>
#include <inttypes.h>
#include <unistd.h>

#define SOCKET_MODE 0600
#define FOLDER_MODE 0700

/* Neither XDG_RUNTIME_DIR nor TMPDIR: a service and its operator's shell seldom agree on them. */
static char *default_folder(void)
{
    return geteuid() == 0 ? memory_format("/run/yoke") : memory_format("/tmp/yoke-%u", geteuid());
}

/* Anyone could have made the folder in /tmp first. */
static int check_private(const char *folder)
{
    struct stat status;
    if (lstat(folder, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 022) ? 0 : -EPERM;
}

/* A path would not fit into another path, so it is named by its FNV-1a hash. */
static char *name_for(const struct address *served, const struct config *config)
{
    char text[ADDRESS_TEXT_BYTES];
    if (served->any.sa_family != AF_UNIX)
        return memory_format("%s", address_format(served, text));
    char *path = realpath(served->local.sun_path, NULL);
    if (!path)
        path = memory_format("%s/%s", config->working_directory, served->local.sun_path);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *byte = path; *byte; byte++)
        hash = (hash ^ (unsigned char)*byte) * UINT64_C(0x100000001b3);
    free(path);
    return memory_format("unix-%016" PRIx64, hash);
}

static void list_sockets(const char *folder, glob_t *found)
{
    char *pattern = memory_format("%s/*.sock", folder);
    *found = (glob_t){0};
    glob(pattern, 0, NULL, found);
    free(pattern);
}

static int open_path(struct listener *listener, char *path)
{
    struct address address;
    int error = address_of_path(&address, path);
    free(path);
    return error ? error : listener_open(listener, &address, SOCKET_MODE);
}

static int open_default(struct listener *listener, const char *folder, const char *name)
{
    int error = mkdir(folder, FOLDER_MODE) < 0 && errno != EEXIST ? -errno : check_private(folder);
    if (error)
        return error;

    /* A server that gave up root cannot remove its own. */
    glob_t found;
    list_sockets(folder, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        listener_remove_if_dead(found.gl_pathv[i]);
    globfree(&found);

    /* The plain name can belong to a predecessor that still drains, or to a server in another network namespace. */
    error = open_path(listener, memory_format("%s/%s.sock", folder, name));
    if (error == -EADDRINUSE)
        error = open_path(listener, memory_format("%s/%s.%d.sock", folder, name, getpid()));
    return error;
}

int admin_socket_open(struct listener *listener, const struct config *config, const struct address *served,
                      struct config_report *report)
{
    if (config->control_socket) {
        struct address address;
        int error = address_of_path(&address, config->control_socket);
        if (!error)
            return listener_open_setting(listener, "CONTROL_SOCKET", &address, SOCKET_MODE, &report->faults);
        notes_add(&report->faults, "CONTROL_SOCKET is \"%s\", but must be a path of up to %zu bytes",
                  config->control_socket, sizeof(address.local.sun_path) - 1);
        return error;
    }
    char *folder = default_folder();
    char *name = name_for(served, config);
    int error = open_default(listener, folder, name);
    if (error)
        notes_add(&report->advice,
                  "yoke status and yoke reload will not work, since %s cannot hold a private socket (%s): set "
                  "CONTROL_SOCKET",
                  folder, strerror(-error));
    free(name);
    free(folder);
    return 0;
}

/* The start of the paths that LISTEN_ADDR allows. */
static char *wanted_prefix(const struct config *config, const char *folder)
{
    struct address served;
    if (config->listen_addr_is_default || address_parse(&served, config->listen_addr, ADDRESS_PUBLIC_HOST) < 0 ||
        (served.any.sa_family != AF_UNIX && served.v4.sin_port == 0))
        return memory_format("%s/", folder);
    char *name = name_for(&served, config);
    char *prefix = memory_format("%s/%s.", folder, name);
    free(name);
    return prefix;
}

/* Lists the live sockets under `prefix`, and returns a connection if there is exactly one. */
static int connect_to_only(const char *folder, const char *prefix, struct notes *live)
{
    int only = -ENOENT;
    glob_t found;
    list_sockets(folder, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        int connection = strncmp(path, prefix, strlen(prefix)) == 0 ? listener_connect(path) : -ENOENT;
        if (connection < 0)
            continue;
        notes_add(live, "%s", path);
        if (only >= 0)
            close(only);
        only = connection;
    }
    globfree(&found);
    if (live->count <= 1)
        return only;
    close(only);
    return -ENOTUNIQ;
}

static int connect_to_default(const struct config *config, struct notes *faults)
{
    char *folder = default_folder();
    char *prefix = wanted_prefix(config, folder);
    struct notes live = {0};
    int connection = check_private(folder) < 0 ? -ENOENT : connect_to_only(folder, prefix, &live);
    if (connection == -ENOTUNIQ) {
        char *list = notes_join(&live, ", ");
        notes_add(faults, "Several servers are running (%s): choose one with --listen or --control-socket", list);
        free(list);
    } else if (connection < 0) {
        notes_add(faults,
                  "No running server has a socket at %s*: run this as the user who started it, and with the same "
                  "--listen or --control-socket",
                  prefix);
    }
    notes_free(&live);
    free(prefix);
    free(folder);
    return connection;
}

int admin_socket_connect(const struct config *config, struct notes *faults)
{
    if (!config->control_socket)
        return connect_to_default(config, faults);
    int connection = listener_connect(config->control_socket);
    if (connection < 0)
        notes_add(faults, "Cannot reach a server at %s: %s. %s", config->control_socket, strerror(-connection),
                  connection == -EACCES ? "Run this as the user who started it" : "Is it running?");
    return connection;
}
