#include "cli/fpm.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "cli/php_info.h"

#include <glob.h>
#include <libgen.h>

/* Preloading would run the application's code. */
#define NO_PRELOAD "opcache.preload="
#define FOLDERS "{/usr/local/sbin,/usr/sbin}/"
#define FPM_OWN_EXTENSION "cgi-fcgi"

static char *find_last(const char *pattern)
{
    glob_t found = {0};
    char *path =
        glob(pattern, GLOB_BRACE, NULL, &found) ? NULL : memory_format("%s", found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
    return path;
}

static char *find_for_version(const char *version)
{
    const char *patch = strrchr(version, '.');
    char *pattern = memory_format(FOLDERS "php-fpm%.*s", patch ? (int)(patch - version) : 0, version);
    char *path = find_last(pattern);
    free(pattern);
    return path;
}

static size_t print_extensions(FILE *out, const char *owner, json_t *own, const json_t *others)
{
    size_t count = 0;
    const char *name;
    const json_t *value;
    json_object_foreach(own, name, value)
    {
        if (json_object_get(others, name) || strcmp(name, FPM_OWN_EXTENSION) == 0)
            continue;
        if (count++ == 0)
            fprintf(out, "  Extensions only in %s: %s", owner, name);
        else
            fprintf(out, ", %s", name);
    }
    fputs(count > 0 ? "\n" : "", out);
    return count;
}

/* A setting that only one side has comes from an extension or a version, which are named already. */
static size_t print_settings(FILE *out, json_t *own, const json_t *others)
{
    size_t count = 0;
    const char *name;
    const json_t *value;
    json_object_foreach(own, name, value)
    {
        const json_t *other = json_object_get(others, name);
        if (other && !json_equal(value, other)) {
            fprintf(out, "  %s: %s in Yoke, %s in FPM\n", name, json_string_value(value), json_string_value(other));
            count++;
        }
    }
    return count;
}

static size_t print_pool(FILE *out, const char *path)
{
    FILE *in = fopen(path, "re");
    if (!in)
        return 0;
    size_t count = 0;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, in) > 0;) {
        const char *text = line + strspn(line, " \t");
        if (strncmp(text, "php_", strlen("php_")) != 0)
            continue;
        char *note = memory_format("%s has %.*s", path, (int)strcspn(text, "\r\n"), text);
        char *printable = utf8_printable(note, "\t");
        fprintf(out, "  %s\n", printable);
        free(printable);
        free(note);
        count++;
    }
    free(line);
    fclose(in);
    return count;
}

/* `php-fpm -i` shows nothing of what a pool sets. This is where Debian keeps them. */
static size_t print_pools(FILE *out, const char *ini_file)
{
    char *copy = memory_format("%s", ini_file);
    char *pattern = memory_format("%s/pool.d/*.conf", dirname(copy));
    glob_t found = {0};
    size_t count = 0;
    if (ini_file[0] == '/')
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += print_pool(out, found.gl_pathv[i]);
    globfree(&found);
    free(pattern);
    free(copy);
    return count;
}

static void compare_with(FILE *out, const struct php_info *own, const char *program)
{
    /* These are meant for the engine. FPM's service does not have them. */
    unsetenv("PHPRC");
    unsetenv("PHP_INI_SCAN_DIR");
    struct php_info fpm;
    if (php_info_read(&fpm, -1, (char *[]){(char *)program, "-i", "-d", NO_PRELOAD, NULL}) < 0) {
        fprintf(out, "\nNo comparison with PHP-FPM: \"%s -i\" failed. Name the program with --fpm\n", program);
    } else {
        fprintf(out, "\nYoke (PHP %s, php.ini: %s) beside %s (PHP %s, php.ini: %s):\n", own->version, own->ini_file,
                program, fpm.version, fpm.ini_file);
        size_t count = print_extensions(out, "FPM", fpm.extensions, own->extensions);
        count += print_extensions(out, "Yoke", own->extensions, fpm.extensions);
        count += print_settings(out, own->settings, fpm.settings);
        count += print_pools(out, fpm.ini_file);
        fputs(count == 0 ? "  The same extensions and settings\n" : "", out);
    }
    php_info_free(&fpm);
}

void fpm_compare(FILE *out, const struct config *config, int engine)
{
    char *any = config->fpm ? memory_format("%s", config->fpm) : find_last(FOLDERS "php-fpm{,[0-9].[0-9]}");
    if (!any)
        return;
    fflush(out);
    char *ini_lines = memory_format("%s\n" NO_PRELOAD "\n", config->php_defines ? config->php_defines : "");
    char *arguments[] = {(char *)config->engine, "--info", config->php_ini ? (char *)config->php_ini : "", ini_lines,
                         NULL};
    struct php_info own;
    if (php_info_read(&own, engine, arguments) < 0) {
        fputs("\nNo comparison with PHP-FPM: the engine's PHP failed to start\n", out);
    } else {
        char *twin = config->fpm ? NULL : find_for_version(own.version);
        compare_with(out, &own, twin ? twin : any);
        free(twin);
    }
    php_info_free(&own);
    free(ini_lines);
    free(any);
}
