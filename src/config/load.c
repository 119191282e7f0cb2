#include "config/load.h"

#include "base/memory.h"
#include "config/application.h"
#include "config/cpus.h"
#include "config/value.h"

#include <errno.h>
#include <libgen.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUEUE_PER_WORKER 128
#define QUEUE_PER_TASK_WORKER 64
#define QUEUE_AT_LEAST 1024

/* The text that decides a setting, and the name under which the user gave it. */
struct choice {
    const char *name;
    char *text;
};

struct loader {
    struct config *config;
    struct config_report *report;
    struct choice choices[SETTINGS_MAX_ROWS];
    const char *script;
    char *application_folder;
};

static void choose(struct choice *choice, const char *name, const char *text)
{
    free(choice->text);
    *choice = (struct choice){name, value_trim(text)};
}

static struct choice *choice_for_field(struct loader *loader, size_t offset)
{
    size_t row = 0;
    while (settings[row].offset != offset)
        row++;
    return &loader->choices[row];
}

#define CHOICE(loader, field) choice_for_field(loader, offsetof(struct config, field))

static void apply(struct loader *loader, size_t row)
{
    const struct choice *choice = &loader->choices[row];
    if (!choice->text || value_parse(&settings[row], choice->text, loader->config) == 0)
        return;
    char *allowed = value_allowed(&settings[row]);
    notes_add(&loader->report->faults, "%s is \"%s\", but must be %s", choice->name, choice->text, allowed);
    free(allowed);
}

/* Laravel reads LOG_LEVEL too, and takes only the levels of PSR-3. */
static void translate_psr_level(struct choice *level)
{
    static const char *const nearest[][2] = {
        {"notice", "warn"}, {"warning", "warn"}, {"critical", "error"}, {"alert", "error"}, {"emergency", "error"},
    };
    for (size_t i = 0; level->text && i < ARRAY_LENGTH(nearest); i++) {
        if (strcasecmp(level->text, nearest[i][0]) == 0) {
            choose(level, level->name, nearest[i][1]);
            return;
        }
    }
}

static void read_environment(struct loader *loader)
{
    for (size_t row = 0; row < settings_count; row++) {
        if (settings[row].variable)
            choose(&loader->choices[row], settings[row].variable, getenv(settings[row].variable));
    }
    char *worker_file = value_trim(getenv("WORKER_FILE"));
    if (!worker_file)
        return;
    notes_add(&loader->report->advice, "WORKER_FILE is deprecated: set WORKER_MODE_ENABLED=true and ENTRY_FILE");
    if (!CHOICE(loader, entry_file)->text)
        choose(CHOICE(loader, entry_file), "WORKER_FILE", worker_file);
    if (!CHOICE(loader, worker_mode)->text)
        choose(CHOICE(loader, worker_mode), "WORKER_FILE", "true");
    free(worker_file);
}

static int refuse_argument(struct loader *loader, const char *argument, const char *reason)
{
    config_report_free(loader->report);
    notes_add(&loader->report->faults, "\"%s\" %s", argument, reason);
    return -EINVAL;
}

/* Returns how many arguments it took. A value is the next one, or is attached: --name=value, -dvalue. */
static int read_flag(struct loader *loader, char *const *arguments)
{
    const char *argument = arguments[0];
    bool is_long = argument[1] == '-';
    struct span flag = {argument, is_long ? strcspn(argument, "=") : strnlen(argument, 2)};
    size_t row = 0;
    while (row < settings_count && !span_equals(flag, span_of(settings[row].flag)))
        row++;
    if (row == settings_count)
        return refuse_argument(loader, argument, "is not an option");

    const struct setting *setting = &settings[row];
    const char *text = argument[flag.length] ? argument + flag.length + is_long : NULL;
    bool takes_next = !text && setting->kind != SETTING_SWITCH;
    if (!text && !takes_next) {
        takes_next = arguments[1] && value_parse_switch(arguments[1], &(bool){0}) == 0;
        text = "true";
    }
    if (takes_next && (!arguments[1] || strncmp(arguments[1], "--", 2) == 0))
        return refuse_argument(loader, argument, "needs a value");
    choose(&loader->choices[row], setting->flag, takes_next ? arguments[1] : text);
    if (setting->kind == SETTING_INI) {
        apply(loader, row);
        choose(&loader->choices[row], NULL, NULL);
    }
    return 1 + takes_next;
}

static bool came_from_flag(const struct choice *choice)
{
    return choice->text && choice->name[0] == '-';
}

static int read_arguments(struct loader *loader, char *const *arguments)
{
    for (bool flags_ended = false; *arguments;) {
        int taken = 1;
        if (!flags_ended && strcmp(*arguments, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && **arguments == '-')
            taken = read_flag(loader, arguments);
        else if (loader->script)
            taken = refuse_argument(loader, *arguments, "is a second script, but Yoke serves one");
        else
            loader->script = *arguments;
        if (taken < 0)
            return taken;
        arguments += taken;
    }
    if (loader->script && came_from_flag(CHOICE(loader, entry_file)))
        return refuse_argument(loader, loader->script, "and --entry both name the script: give only one");
    return 0;
}

static char *folder_of(const char *path)
{
    char *copy = memory_format("%s", path);
    char *folder = memory_format("%s", dirname(copy));
    free(copy);
    return folder;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* For the caller to free. */
static char *program_folder(const struct config *config)
{
    char *program = realpath("/proc/self/exe", NULL);
    char *folder = program ? folder_of(program) : memory_format("%s", config->working_directory);
    free(program);
    return folder;
}

/* Takes over `text`. */
static void choose_unless_given(struct choice *choice, char *text)
{
    if (!choice->text)
        choose(choice, "the application", text);
    free(text);
}

static void expand_application(struct loader *loader)
{
    const struct framework *framework = loader->config->framework;
    const char *folder = loader->application_folder;
    choose_unless_given(CHOICE(loader, document_root), value_join_path(folder, APPLICATION_PUBLIC_FOLDER));
    choose_unless_given(CHOICE(loader, worker_mode), memory_format("true"));

    bool is_worker_mode = true;
    value_parse_switch(CHOICE(loader, worker_mode)->text, &is_worker_mode);
    char *programs = program_folder(loader->config);
    choose_unless_given(CHOICE(loader, entry_file),
                        is_worker_mode ? application_script(framework, programs) : memory_format("index.php"));
    free(programs);

    char *linked = framework->linked_folder ? value_join_path(folder, framework->linked_folder) : NULL;
    bool has_root = true;
    value_parse_switch(CHOICE(loader, document_root)->text, &has_root);
    if (linked && has_root && is_folder(linked) && !CHOICE(loader, symlink_allow_paths)->text)
        choose(CHOICE(loader, symlink_allow_paths), "the application", linked);
    free(linked);
}

/* An application is served if nothing is named, or only its folder or its ready worker script. */
static void find_application(struct loader *loader)
{
    struct config *config = loader->config;
    const char *entry = loader->script ? loader->script : CHOICE(loader, entry_file)->text;
    char *named = value_join_path(config->working_directory, loader->script ? loader->script : ".");
    if (loader->script && is_folder(named)) {
        config->search = SEARCH_NAMED_FOLDER;
        loader->script = entry = NULL;
        choose(CHOICE(loader, entry_file), NULL, NULL);
    } else if (!entry && !CHOICE(loader, document_root)->text) {
        config->search = SEARCH_WORKING_DIRECTORY;
    }

    char *folder = NULL;
    const struct framework *framework =
        application_find(config->search == SEARCH_NAMED_FOLDER ? named : config->working_directory, &folder);
    if (framework && (config->search != SEARCH_NONE || (entry && application_is_script(framework, entry)))) {
        config->framework = framework;
        loader->application_folder = memory_format("%s", folder);
        expand_application(loader);
    } else if (config->search == SEARCH_NAMED_FOLDER) {
        loader->application_folder = memory_format("%s", named);
    }
    free(folder);
    free(named);
}

/* A script on the command line stands for three settings. */
static void expand_script(struct loader *loader)
{
    char *script = value_join_path(loader->config->working_directory, loader->script);
    choose(CHOICE(loader, entry_file), "the script", script);
    if (!came_from_flag(CHOICE(loader, worker_mode)))
        choose(CHOICE(loader, worker_mode), "the script", "true");
    if (!CHOICE(loader, document_root)->text) {
        char *public = value_join_path(dirname(script), "public");
        choose(CHOICE(loader, document_root), "the script", is_folder(public) ? public : "false");
        free(public);
    }
    free(script);
}

static void replace_text(const char **field, char *text)
{
    free((char *)*field);
    *field = text;
}

static void settle_paths(struct config *config)
{
    bool has_root = true;
    value_parse_switch(config->document_root, &has_root);
    config->entry_only = !has_root;
    replace_text(&config->document_root,
                 value_join_path(config->working_directory, has_root ? config->document_root : "."));
    if (config->entry_file) {
        replace_text(&config->entry_file, value_join_path(config->document_root, config->entry_file));
        if (!has_root)
            replace_text(&config->document_root, folder_of(config->entry_file));
    }
    if (!config->engine) {
        char *programs = program_folder(config);
        config->engine = value_join_path(programs, "yoke-engine");
        free(programs);
    }
}

static void settle_sizes(struct config *config)
{
    uint64_t cpus = cpus_count().usable;
    if (config->workers_max == 0)
        config->workers_max = MAX(MIN(2 * cpus, SETTINGS_MAX_WORKERS), config->workers_min);
    if (config->workers_min == 0)
        config->workers_min = MIN(MAX(cpus / 4, 1), config->workers_max);
    config->workers_min_if_dynamic = config->workers_min;
    if (config->workers_are_default)
        config->workers_min = config->workers_max;
    if (config->gateway_threads == CONFIG_UNSET)
        config->gateway_threads = MIN(MAX(cpus / 2, 1), SETTINGS_MAX_GATEWAY_THREADS);
    if (config->h2_max_header_list_bytes == CONFIG_UNSET)
        config->h2_max_header_list_bytes = config->max_header_bytes;
    if (config->queue_capacity == CONFIG_UNSET)
        config->queue_capacity = MAX(QUEUE_PER_WORKER * config->workers_max, QUEUE_AT_LEAST);
    if (config->worker.async_workers == CONFIG_UNSET)
        config->worker.async_workers = MIN(cpus, SETTINGS_MAX_TASK_WORKERS);
    if (config->worker.async_queue_capacity == CONFIG_UNSET)
        config->worker.async_queue_capacity = QUEUE_PER_TASK_WORKER * config->worker.async_workers;
}

static void settle_codings(struct config *config)
{
    int offered = value_parse_codings(config->compression_encodings);
    for (int coding = 0; coding < CODING_COUNT; coding++) {
        if (!(offered & 1 << coding))
            config->compression_levels[coding] = 0;
    }
}

static void settle_hooks(struct config *config, struct config_report *report)
{
    uint32_t *hooks = &config->worker.runtime_hooks;
    if (*hooks != 0 && !config->worker_mode) {
        *hooks = 0;
        notes_add(&report->advice, "RUNTIME_HOOKS is ignored: requests park only in worker mode");
    } else if ((*hooks & (HOOK_NET | HOOK_STREAMS)) == HOOK_NET) {
        *hooks &= ~(uint32_t)HOOK_NET;
        notes_add(&report->advice, "RUNTIME_HOOKS: net is off, because it needs streams");
    }
}

static void settle(struct loader *loader)
{
    struct config *config = loader->config;
    find_application(loader);
    if (loader->script)
        expand_script(loader);
    translate_psr_level(CHOICE(loader, log_level));
    for (size_t row = 0; row < settings_count; row++)
        apply(loader, row);
    settle_paths(config);
    /* Only now, since the user's relative paths start from where they typed them. */
    if (loader->application_folder)
        replace_text(&config->working_directory, loader->application_folder);
    settle_sizes(config);
    settle_codings(config);
    settle_hooks(config, loader->report);
    config->listen_addr_is_default = !CHOICE(loader, listen_addr)->text;
    if ((int)config->log_format == SETTINGS_LOG_FORMAT_AUTO)
        config->log_format = isatty(STDOUT_FILENO) ? LOG_FORMAT_TEXT : LOG_FORMAT_JSON;
}

int config_load(struct config *config, char *const *arguments, struct config_report *report)
{
    /* A deleted working directory has no name, and no relative path can be found in it. */
    char *here = get_current_dir_name();
    *config = (struct config){.working_directory = here ? here : memory_format("/proc/self/cwd")};
    for (size_t row = 0; row < settings_count; row++)
        value_reset(&settings[row], config);

    struct loader loader = {.config = config, .report = report};
    read_environment(&loader);
    int error = read_arguments(&loader, arguments);
    if (!error)
        settle(&loader);
    for (size_t row = 0; row < settings_count; row++)
        free(loader.choices[row].text);
    return error;
}

void config_free(struct config *config)
{
    for (size_t row = 0; row < settings_count; row++)
        value_free(&settings[row], config);
    replace_text(&config->working_directory, NULL);
}
