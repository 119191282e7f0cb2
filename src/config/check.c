#include "config/check.h"

#include "base/memory.h"
#include "config/address.h"
#include "config/allow_paths.h"
#include "config/application.h"
#include "config/unsupported.h"

#include <errno.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_php_file(const char *path)
{
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".php") == 0;
}

static void check_mode(const struct config *config, struct notes *faults)
{
    if (!config->worker_mode && !config->entry_file && config->entry_only)
        notes_add(faults, "DOCUMENT_ROOT=false requires ENTRY_FILE to be set");
    else if (config->worker_mode && !config->entry_file)
        notes_add(faults, "WORKER_MODE_ENABLED=true requires ENTRY_FILE to be set");
    else if (config->worker_mode && !is_php_file(config->entry_file))
        notes_add(faults, "WORKER_MODE_ENABLED=true requires a .php ENTRY_FILE, but it is \"%s\"", config->entry_file);
}

static void check_internal_listener(const struct config *config, struct config_report *report)
{
    struct address address;
    if (!config->internal_addr || address_parse(&address, config->internal_addr, ADDRESS_INTERNAL_HOST) < 0)
        return;
    if (config->internal_allow_ips && address.any.sa_family == AF_UNIX)
        notes_add(&report->faults, "INTERNAL_ALLOW_IPS cannot guard the Unix socket in INTERNAL_ADDR: unset it, and "
                                   "restrict the socket's folder instead");
    if (!config->internal_allow_ips && !address_is_local(&address))
        notes_add(&report->advice,
                  "INTERNAL_ADDR is %s, so other hosts can read /metrics and /config: set INTERNAL_ALLOW_IPS",
                  config->internal_addr);
}

static void check_tls(const struct config *config, struct notes *faults)
{
    if (config->tls_cert && !config->tls_key)
        notes_add(faults, "TLS_CERT is set but TLS_KEY is missing");
    else if (config->tls_key && !config->tls_cert)
        notes_add(faults, "TLS_KEY is set but TLS_CERT is missing");
    else if (config->tls_redirect_addr && !config->tls_cert)
        notes_add(faults, "TLS_REDIRECT_ADDR is set, but there is no HTTPS to redirect to: set TLS_CERT and TLS_KEY");
}

void config_check_serving(const struct config *config, struct config_report *report)
{
    check_mode(config, &report->faults);
    check_tls(config, &report->faults);
    check_internal_listener(config, report);
    unsupported_check_environment(report);
}

/* Returns whether it can be used. `type` is S_IFREG or S_IFDIR. */
static bool check_path(struct notes *faults, const char *name, const char *path, mode_t type, int permissions,
                       const char *cure)
{
    struct stat status;
    int error = stat(path, &status) < 0 ? errno : 0;
    if (!error && (status.st_mode & S_IFMT) != type) {
        notes_add(faults, "%s is \"%s\", which is not a %s: %s", name, path, type == S_IFDIR ? "folder" : "file", cure);
        return false;
    }
    if (!error && access(path, permissions) < 0)
        error = errno;

    if (error == EACCES) {
        const struct passwd *user = getpwuid(getuid());
        notes_add(faults,
                  "%s is \"%s\", which the user %s (uid %u) cannot %s: change its permissions or those of the "
                  "folders above it, or choose another --user",
                  name, path, user ? user->pw_name : "without a name", getuid(),
                  permissions & W_OK ? "write to" : "read");
    } else if (error == ENOENT) {
        notes_add(faults, "%s is \"%s\", which does not exist: %s", name, path, cure);
    } else if (error) {
        notes_add(faults, "%s is \"%s\", which cannot be used (%s): %s", name, path, strerror(error), cure);
    }
    return !error;
}

static void check_deny_file(const char *root, struct notes *faults)
{
    char *path = memory_format("%s/" UNSUPPORTED_DENY_FILE, root);
    if (lstat(path, &(struct stat){0}) == 0)
        notes_add(faults,
                  "%s exists, but Yoke has no deny rules and will not run without a protection that was asked for: "
                  "let a proxy in front provide it, then remove the file",
                  path);
    free(path);
}

static void check_static_files(const struct config *config, struct notes *faults)
{
    check_path(faults, "The table of media types", CONFIG_MIME_TYPES, S_IFREG, R_OK, "install the package media-types");
    const char *list = config->symlink_allow_paths;
    for (struct allow_path item; allow_paths_next(&list, config->document_root, &item);) {
        if (item.fault)
            notes_add(faults,
                      "SYMLINK_ALLOW_PATHS has \"%.*s\", which cannot be used (%s): name what a link leads to, as an "
                      "absolute path or from DOCUMENT_ROOT",
                      (int)item.given.length, item.given.data, item.fault);
    }
}

/* PHP would start without a word, on its built-in defaults. */
static void check_php_ini(const char *given, struct notes *faults)
{
    struct stat status;
    bool is_folder = stat(given, &status) == 0 && S_ISDIR(status.st_mode);
    char *path = memory_format("%s%s", given, is_folder ? "/php.ini" : "");
    /* /dev/null is the usual way to load none. */
    if (strcmp(path, "/dev/null") != 0)
        check_path(faults, "YOKE_PHP_INI (--php-ini)", path, S_IFREG, R_OK, "name a php.ini, or a folder that has one");
    free(path);
}

void config_check_paths(const struct config *config, struct config_report *report)
{
    struct notes *faults = &report->faults;
    if (!application_check(config, report))
        return;
    bool can_find_entry = config->entry_file != NULL;
    if ((can_find_entry || !config->worker_mode) && !config->entry_only) {
        can_find_entry = check_path(faults, "DOCUMENT_ROOT", config->document_root, S_IFDIR, X_OK,
                                    "name the application's public folder, or \"false\" if it has none");
        check_deny_file(config->document_root, faults);
    }
    if (can_find_entry && config->entry_file)
        check_path(faults, "ENTRY_FILE", config->entry_file, S_IFREG, R_OK,
                   "name the entry file. A relative ENTRY_FILE or --entry starts from DOCUMENT_ROOT, and a script "
                   "on the command line from the current folder");
    if (!config->entry_only)
        check_static_files(config, faults);
    else if (config->symlink_allow_paths)
        notes_add(&report->advice, "SYMLINK_ALLOW_PATHS is ignored: there is no DOCUMENT_ROOT");
    if (config->php_ini)
        check_php_ini(config->php_ini, faults);
    if (config->async_bootstrap)
        check_path(faults, "ASYNC_BOOTSTRAP", config->async_bootstrap, S_IFREG, R_OK,
                   "name a PHP file, such as vendor/autoload.php. A relative path starts from the current folder");
    check_path(faults, "TMPDIR", config->temporary_directory, S_IFDIR, W_OK | X_OK,
               "name a folder for temporary files");
}
