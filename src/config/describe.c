#include "config/describe.h"

#include "base/memory.h"
#include "config/report.h"
#include "config/unsupported.h"
#include "config/value.h"

#define HELP_INDENT 6
#define HELP_COLUMNS 80
/* For the variables whose plain names mean something else to a shell or an application. */
#define OWN_PREFIX "YOKE_"

static const char *placeholder_of(const struct setting *setting)
{
    static const char *const by_kind[] = {
        [SETTING_SWITCH] = "[BOOL]",   [SETTING_NUMBER] = "N",       [SETTING_SIZE] = "SIZE",
        [SETTING_WORD] = "WORD",       [SETTING_POOL] = "N|MIN:MAX", [SETTING_NAMES] = "NAMES",
        [SETTING_TEXT] = "TEXT",       [SETTING_PATH] = "PATH",      [SETTING_ADDRESS] = "ADDRESS",
        [SETTING_NETWORKS] = "RANGES", [SETTING_INI] = "NAME=VALUE",
    };
    return setting->placeholder ? setting->placeholder : by_kind[setting->kind];
}

/* Indents, wraps, and leaves out the manual's back-quotes. */
static void print_paragraph(FILE *out, const char *text)
{
    size_t column = 0;
    while (*(text += strspn(text, " "))) {
        size_t length = strcspn(text, " ");
        if (column > 0 && column + 1 + length > HELP_COLUMNS) {
            fputc('\n', out);
            column = 0;
        }
        column += (size_t)fprintf(out, "%*s", column > 0 ? 1 : HELP_INDENT, "");
        for (; length > 0; length--, text++) {
            if (*text != '`') {
                fputc(*text, out);
                column++;
            }
        }
    }
    fputc('\n', out);
}

char *describe_operand(const struct setting *setting)
{
    if (!setting->words)
        return memory_format("%s", placeholder_of(setting));
    struct notes words = {0};
    for (const char *const *word = setting->words; *word; word++)
        notes_add(&words, "%s", *word);
    char *operand = notes_join(&words, setting->kind == SETTING_WORDS ? "," : "|");
    notes_free(&words);
    return operand;
}

char *describe_meaning(const struct setting *setting)
{
    const char *preset = setting->preset ? setting->preset : setting->default_note;
    return preset ? memory_format("%s Default: %s.", setting->help, preset) : memory_format("%s", setting->help);
}

static void print_option(FILE *out, const struct setting *setting)
{
    char *operand = describe_operand(setting);
    char *meaning = describe_meaning(setting);
    fprintf(out, "  %s %s", setting->flag, operand);
    if (setting->variable)
        fprintf(out, "  (%s)", setting->variable);
    fputc('\n', out);
    print_paragraph(out, meaning);
    free(meaning);
    free(operand);
}

void describe_options(FILE *out)
{
    for (size_t row = 0; row < settings_count; row++) {
        if (settings[row].section)
            fprintf(out, "\n%s:\n", settings[row].section);
        print_option(out, &settings[row]);
    }
}

static const char manual_introduction[] =
    "# Settings\n"
    "\n"
    "<!-- Written by `yoke config --manual` from the table in src/config/settings.c. -->\n"
    "\n"
    "Each setting is an environment variable and a flag, and the flag wins. These two commands do the same:\n"
    "\n"
    "```sh\n"
    "yoke serve worker.php --listen :8080 --workers 4\n"
    "WORKER_MODE_ENABLED=true ENTRY_FILE=../worker.php DOCUMENT_ROOT=public LISTEN_ADDR=:8080 PHP_WORKERS=4 yoke\n"
    "```\n"
    "\n"
    "- An empty value counts as unset. White space around a value is ignored, and so is the case of a word or unit.\n"
    "- A switch takes `true`, `1`, `on` or `yes`, and `false`, `0`, `off` or `no`. Its flag alone means `true`.\n"
    "- K, M and G are powers of 1024. CPUs are those that the affinity mask and the cgroup's quota allow.\n"
    "- A bad value stops start-up with exit code 1, and an unknown flag with 2.\n"
    "- `yoke config --check` takes the same settings and lists every fault. It binds nothing and runs no script.\n"
    "- Settings are read once. A reload reads php.ini and symbolic links again, but a new setting needs a restart.\n";

static void print_manual_row(FILE *out, const struct setting *setting)
{
    fputs("| ", out);
    if (setting->variable)
        fprintf(out, "`%s`<br>", setting->variable);
    fprintf(out, "`%s` | ", setting->flag);
    if (setting->preset)
        fprintf(out, "`%s`", setting->preset);
    else
        fputs(setting->default_note ? setting->default_note : "none", out);
    fprintf(out, " | %s", setting->help);

    char *allowed = value_allowed(setting);
    if (setting->kind != SETTING_SWITCH && setting->kind != SETTING_PATH && setting->kind != SETTING_TEXT)
        fprintf(out, " Takes %s.", allowed);
    free(allowed);
    fputs(" |\n", out);
}

static void print_unsupported(FILE *out, bool guards)
{
    fputs("\n| Variable | Yoke has no |\n|---|---|\n", out);
    for (size_t i = 0; i < unsupported_count; i++) {
        if (unsupported_variables[i].is_guard == guards)
            fprintf(out, "| `%s` | %s |\n", unsupported_variables[i].pattern, unsupported_variables[i].feature);
    }
}

void describe_manual(FILE *out)
{
    fputs(manual_introduction, out);
    for (size_t row = 0; row < settings_count; row++) {
        if (settings[row].section)
            fprintf(out, "\n## %s\n\n| Setting | Default | Meaning |\n|---|---|---|\n", settings[row].section);
        print_manual_row(out, &settings[row]);
    }
    fputs("\n## Coming from OxPHP\n\n"
          "`WORKER_FILE` sets `ENTRY_FILE` and turns worker mode on, with a warning that it is deprecated.\n\n"
          "A protection is never ignored. Start-up stops if the document root has a `" UNSUPPORTED_DENY_FILE "`, or if "
          "one of these is\nset to anything but a word for off:\n",
          out);
    print_unsupported(out, true);
    fputs("\nThese are ignored, with a warning:\n", out);
    print_unsupported(out, false);
}

static void add_value(json_t *values, const struct setting *setting, const struct config *config)
{
    bool has_prefix = strncmp(setting->variable, OWN_PREFIX, strlen(OWN_PREFIX)) == 0;
    char *key = memory_format("%s", setting->variable + (has_prefix ? strlen(OWN_PREFIX) : 0));
    for (char *letter = key; *letter; letter++)
        *letter = ascii_lower(*letter);
    json_object_set_new(values, key, value_to_json(setting, config));
    free(key);
}

void describe_values(FILE *out, const struct config *config)
{
    json_t *values = json_object();
    for (size_t row = 0; row < settings_count; row++) {
        if (!settings[row].is_private)
            add_value(values, &settings[row], config);
    }
    json_object_set_new(values, "entry_only", json_boolean(config->entry_only));
    json_object_set_new(values, "async_in_flight_cap", json_integer((json_int_t)config_task_limit(&config->worker)));
    json_dumpf(values, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(values);
}
