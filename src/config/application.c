#include "config/application.h"

#include "base/memory.h"
#include "config/value.h"

#include <errno.h>
#include <libgen.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#define FRONT_CONTROLLER APPLICATION_PUBLIC_FOLDER "/index.php"
#define AUTOLOADER "vendor/autoload.php"

/* Laravel comes first, since a package of its own can bring Symfony's bundle along. */
static const struct framework frameworks[] = {
    {
        .name = "Laravel",
        .script = "/workers/laravel.php",
        .marks = {"artisan"},
        .adapter_needs = "vendor/laravel/octane",
        .adapter_package = "laravel/octane",
        .written_folders = {"storage", "storage/logs", "bootstrap/cache"},
        .linked_folder = "storage/app/public",
    },
    {
        .name = "Symfony",
        .script = "/workers/symfony.php",
        .marks = {"config/bundles.php", "symfony.lock", "vendor/symfony/framework-bundle"},
        .adapter_needs = "vendor/autoload_runtime.php",
        .adapter_package = "symfony/runtime",
        .written_folders = {"var", "var/cache", "var/log"},
    },
};

/* Returns 0 or an errno. */
static int try_path(const char *folder, const char *name, int permissions)
{
    char *path = value_join_path(folder, name);
    int error = access(path, permissions) < 0 ? errno : 0;
    free(path);
    return error;
}

static bool has(const char *folder, const char *name)
{
    return try_path(folder, name, F_OK) == 0;
}

static const struct framework *recognise(const char *folder)
{
    for (size_t i = 0; i < ARRAY_LENGTH(frameworks); i++) {
        for (const char *const *mark = frameworks[i].marks; *mark; mark++) {
            if (has(folder, *mark) && has(folder, FRONT_CONTROLLER))
                return &frameworks[i];
        }
    }
    return NULL;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

const struct framework *application_find(const char *start, char **folder)
{
    char *path = memory_format("%s", start);
    const struct framework *framework = recognise(path);
    const char *found = !framework && ends_with(path, "/" APPLICATION_PUBLIC_FOLDER) ? dirname(path) : path;
    if (!framework)
        framework = recognise(found);
    if (framework)
        *folder = memory_format("%s", found);
    free(path);
    return framework;
}

char *application_script(const struct framework *framework, const char *program_folder)
{
    const char *place = has(program_folder, "php/workers") ? "php" : "../share/yoke/php";
    return memory_format("%s/%s%s", program_folder, place, framework->script);
}

bool application_is_script(const struct framework *framework, const char *path)
{
    return ends_with(path, framework->script);
}

static bool check_packages(const struct config *config, const char *user, struct notes *faults)
{
    const struct framework *framework = config->framework;
    const char *folder = config->working_directory;
    int error = try_path(folder, AUTOLOADER, R_OK);
    if (error == ENOENT)
        notes_add(faults, "The %s application in \"%s\" has no " AUTOLOADER ": run \"composer install\" there",
                  framework->name, folder);
    else if (error == EACCES)
        notes_add(faults,
                  "The user %s cannot read " AUTOLOADER " in \"%s\": change its permissions or those of the folders "
                  "above it, or choose another --user",
                  user, folder);
    else if (config->worker_mode && try_path(folder, framework->adapter_needs, F_OK) == ENOENT)
        notes_add(faults,
                  "The %s application in \"%s\" needs %s to stay booted: run \"composer require %s\" there, or add "
                  "--worker-mode=false to boot it for each request, as PHP-FPM does",
                  framework->name, folder, framework->adapter_package, framework->adapter_package);
    else
        return true;
    return false;
}

/* Only advice, since an application whose caches are warm may need neither. */
static void check_permissions(const struct config *config, const char *user, struct notes *advice)
{
    const char *folder = config->working_directory;
    const char *named = NULL;
    for (const char *const *name = config->framework->written_folders; *name; name++) {
        if (named && strncmp(*name, named, strlen(named)) == 0)
            continue;
        int error = try_path(folder, *name, W_OK);
        if (error == ENOENT && !strchr(*name, '/'))
            error = try_path(folder, ".", W_OK);
        if (error == EACCES) {
            named = *name;
            notes_add(advice,
                      "%s writes to %s in \"%s\", but the user %s cannot. Give it that folder, as in \"mkdir -p %s && "
                      "chown -R %s %s\", or start as root with --user set to the application's owner",
                      config->framework->name, *name, folder, user, *name, user, *name);
        }
    }
    if (has(folder, ".env") && try_path(folder, ".env", R_OK) == EACCES)
        notes_add(advice, "The user %s cannot read .env in \"%s\": change its permissions, or choose another --user",
                  user, folder);
}

static bool check_recognised(const struct config *config, struct config_report *report)
{
    const struct passwd *account = getpwuid(getuid());
    char *user = account ? memory_format("%s", account->pw_name) : memory_format("%u", getuid());
    bool is_complete = check_packages(config, user, &report->faults);
    if (is_complete)
        check_permissions(config, user, &report->advice);
    free(user);
    return is_complete;
}

static bool check_unrecognised(const struct config *config, struct config_report *report)
{
    const char *folder = config->working_directory;
    if (config->search == SEARCH_NAMED_FOLDER || !has(config->document_root, ".")) {
        notes_add(&report->faults,
                  "There is no Symfony or Laravel application in \"%s\". Start in an application's folder, or say what "
                  "to serve: \"yoke serve worker.php\" for a script that calls oxphp_worker(), or \"yoke serve --root "
                  "public\" (DOCUMENT_ROOT) to run a public folder's scripts as PHP-FPM does",
                  folder);
        return false;
    }
    if (strncmp(config->document_root, folder, strlen(folder)) != 0)
        notes_add(&report->advice,
                  "There is no Symfony or Laravel application in \"%s\", so the default DOCUMENT_ROOT is served, %s. "
                  "Name a worker script or a --root to serve something else",
                  folder, config->document_root);
    return true;
}

/* An index.php beside composer.json shows a project that was made to be served whole, as Drupal's archive is. */
static bool is_project(const char *folder)
{
    return recognise(folder) || (has(folder, "composer.json") && !has(folder, "index.php") &&
                                 (has(folder, FRONT_CONTROLLER) || has(folder, AUTOLOADER)));
}

bool application_check(const struct config *config, struct config_report *report)
{
    if (!config->entry_only && is_project(config->document_root)) {
        notes_add(&report->faults,
                  "DOCUMENT_ROOT is \"%s\", a project's own folder, whose configuration and logs anyone could then "
                  "download: name its public folder",
                  config->document_root);
        return false;
    }
    if (!config->framework)
        return config->search == SEARCH_NONE || check_unrecognised(config, report);
    return check_recognised(config, report);
}
