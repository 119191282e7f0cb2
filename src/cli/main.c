#include "base/memory.h"
#include "base/version.h"
#include "cli/admin_client.h"
#include "cli/admin_socket.h"
#include "cli/command.h"
#include "cli/completion.h"
#include "cli/engine_file.h"
#include "cli/man_page.h"
#include "cli/serve.h"
#include "config/describe.h"
#include "config/load.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_USAGE 2
#define SYNOPSIS_COLUMNS 34

char *command_synopsis(const struct command *command)
{
    return memory_format("%s%s%s%s%s", command->word ? command->word : "", command->word && command->flag ? " " : "",
                         command->flag ? command->flag : "", command->operands ? " " : "",
                         command->operands ? command->operands : "");
}

static void print_help(FILE *out)
{
    fputs(COMMAND_SUMMARY "\n\nUsage:\n", out);
    for (const struct command *command = commands; command->help; command++) {
        char *synopsis = command_synopsis(command);
        fprintf(out, "  yoke %-*s %s\n", SYNOPSIS_COLUMNS, synopsis, command->help);
        free(synopsis);
    }
    fputs("\n" COMMAND_OPTIONS_RULE "\n", out);
    describe_options(out);
}

static void print_faults(const struct notes *faults)
{
    for (size_t i = 0; i < faults->count; i++)
        fprintf(stderr, "yoke: %s\n", faults->items[i]);
}

static int print_version(const struct config *config, struct config_report *report)
{
    printf("yoke %s\n", yoke_version);
    fflush(stdout);
    notes_free(&report->faults);
    bool is_described = engine_file_describe(config->engine, &report->faults);
    print_faults(&report->faults);
    return is_described ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* A mistyped --listen must not lead to some other server, so faults stop these too. */
static int ask_server(const struct config *config, struct config_report *report, const char *question)
{
    int exit_code = report->faults.count > 0 ? EXIT_FAILURE : admin_client_run(config, question, &report->faults);
    print_faults(&report->faults);
    return exit_code;
}

static int show_status(const struct config *config, struct config_report *report)
{
    return ask_server(config, report, ADMIN_STATUS);
}

static int reload(const struct config *config, struct config_report *report)
{
    return ask_server(config, report, ADMIN_RELOAD);
}

const struct command commands[] = {
    {"serve", NULL, "[SCRIPT|FOLDER] [OPTIONS]", "Serve a worker script, or a Symfony or Laravel folder", .run = serve},
    {"status", NULL, "[OPTIONS]", "Show a running server's workers", .run = show_status},
    {"reload", NULL, "[OPTIONS]", "Switch it to new code, and wait for that", .run = reload},
    {"config", "--check", "[SCRIPT] [OPTIONS]", "List faults, and differences from PHP-FPM", .run = serve_check},
    {"config", "--manual", NULL, "Print the manual's page of settings", .print = describe_manual},
    {"config", "--man-page", NULL, "Print the man page", .print = man_page_print},
    {"config", "--bash-completion", NULL, "Print the completion script for bash", .print = completion_print_bash},
    {"config", "--zsh-completion", NULL, "Print the completion script for zsh", .print = completion_print_zsh},
    {NULL, "--version", NULL, "Name the versions of Yoke and PHP", .run = print_version},
    {NULL, "--help", NULL, "List the commands and options", .print = print_help},
    {0},
};

/* Takes the first `word` out of the arguments, and says whether there was one. */
static bool take_word(char **arguments, const char *word)
{
    while (*arguments && strcmp(*arguments, word) != 0)
        arguments++;
    bool is_found = *arguments != NULL;
    for (; *arguments; arguments++)
        arguments[0] = arguments[1];
    return is_found;
}

static bool is_first(char **arguments, const char *word)
{
    return *arguments && strcmp(*arguments, word) == 0;
}

/* Takes the command's own words out of the arguments. Returns NULL if there is no such command. */
static const struct command *take_command(char **arguments)
{
    static const struct command help = {.print = print_help};
    if (take_word(arguments, "--help") || take_word(arguments, "-h") || is_first(arguments, "help")) {
        *arguments = NULL;
        return &help;
    }
    if (take_word(arguments, "--version") || take_word(arguments, "-v")) {
        static const struct command version = {.run = print_version};
        return &version;
    }
    for (const struct command *command = commands; command->help; command++) {
        if (command->word && is_first(arguments, command->word) &&
            (!command->flag || take_word(arguments, command->flag)) && take_word(arguments, command->word))
            return command;
    }
    if (is_first(arguments, "config") && take_word(arguments, "config"))
        return &help;
    return !*arguments || **arguments == '-' ? &commands[0] : NULL;
}

/* Otherwise a socket could get one of their numbers, and with it the log. */
static void open_standard_descriptors(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDWR);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

int main(int argc, char **argv)
{
    open_standard_descriptors();
    char **arguments = argv + (argc > 0);
    struct config config = {0};
    struct config_report report = {0};
    int exit_code = EXIT_USAGE;

    const struct command *command = take_command(arguments);
    if (!command)
        notes_add(&report.faults, "\"%s\" is not a command. To serve a script, run \"yoke serve SCRIPT\"", *arguments);
    else if ((command->run == show_status || command->run == reload) && *arguments && **arguments != '-')
        notes_add(&report.faults, "\"%s\" is not an option", *arguments);
    if (command && report.faults.count == 0 && config_load(&config, arguments, &report) == 0) {
        if (command->print)
            command->print(stdout);
        exit_code = command->run ? command->run(&config, &report) : EXIT_SUCCESS;
    } else {
        print_faults(&report.faults);
        fputs("See \"yoke --help\".\n", stderr);
    }
    config_free(&config);
    config_report_free(&report);
    return exit_code;
}
