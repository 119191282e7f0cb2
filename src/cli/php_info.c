#include "cli/php_info.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARROW " => "
#define ARROW_LENGTH (sizeof(ARROW) - 1)
#define SETTINGS_HEADING "Directive" ARROW "Local Value" ARROW "Master Value"

/* Returns all that it printed, or NULL if it failed. */
static char *capture(int program, char *const *arguments)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execv(arguments[0], arguments);
        fexecve(program, arguments, environ);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    FILE *in = memory_require(fdopen(ends[0], "r"));
    char *output;
    size_t length;
    FILE *out = memory_require(open_memstream(&output, &length));
    /* A PHP that was moved after it was built, as conda's is, pads its paths with NULs. */
    for (int byte; (byte = fgetc(in)) != EOF;) {
        if (byte != '\0')
            fputc(byte, out);
    }
    fclose(out);
    fclose(in);
    int status;
    bool succeeded = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    char *printable = succeeded ? utf8_printable(output, "\n") : NULL;
    free(output);
    return printable;
}

/* `values` has the local value and the master value. They are the same, and can contain the arrow themselves. */
static void add_setting(struct php_info *info, const char *name, const char *values)
{
    size_t length = strlen(values);
    size_t half = (length - ARROW_LENGTH) / 2;
    if (length >= ARROW_LENGTH && strncmp(values + half, ARROW, ARROW_LENGTH) == 0)
        length = half;
    json_object_set_new(info->settings, name, json_stringn(values, length));
}

/* An extension's section begins with its name, of one or two words, as a paragraph of its own. */
static bool is_extension(const char *line)
{
    size_t spaces = 0;
    for (const char *letter = line; *letter; letter++) {
        if (*letter == ' ' ? ++spaces > 1 : !isalnum((unsigned char)*letter) && *letter != '_' && *letter != '-')
            return false;
    }
    return isalpha((unsigned char)*line);
}

static void parse_paragraph(struct php_info *info, char *text)
{
    bool is_in_settings = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        char *value = strstr(line, ARROW);
        if (strcmp(line, SETTINGS_HEADING) == 0) {
            is_in_settings = true;
        } else if (value) {
            *value = '\0';
            value += ARROW_LENGTH;
            if (is_in_settings)
                add_setting(info, line, value);
            else if (!info->version && strcmp(line, "PHP Version") == 0)
                info->version = memory_format("%s", value);
            else if (!info->ini_file && strcmp(line, "Loaded Configuration File") == 0)
                info->ini_file = memory_format("%s", value);
        }
    }
}

/* `php-fpm -m` would be easier to read, but it ignores -d, and so cannot be kept from preloading. */
int php_info_read(struct php_info *info, int program, char *const *arguments)
{
    *info = (struct php_info){.settings = json_object(), .extensions = json_object()};
    char *text = capture(program, arguments);
    for (char *paragraph = text, *end; paragraph && (end = strstr(paragraph, "\n\n")); paragraph = end + 2) {
        *end = '\0';
        paragraph += strspn(paragraph, "\n");
        if (strcmp(paragraph, "Additional Modules") == 0)
            break;
        if (is_extension(paragraph) && strcmp(paragraph, "Configuration") != 0)
            json_object_set_new(info->extensions, paragraph, json_true());
        else
            parse_paragraph(info, paragraph);
    }
    free(text);
    return info->version && info->ini_file ? 0 : -ENOEXEC;
}

void php_info_free(struct php_info *info)
{
    free(info->version);
    free(info->ini_file);
    json_decref(info->settings);
    json_decref(info->extensions);
}
