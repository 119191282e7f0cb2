#include "base/version.h"
#include "cli/admin_client.h"
#include "cli/admin_socket.h"
#include "cli/engine_file.h"
#include "cli/serve.h"
#include "config/describe.h"
#include "config/load.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define EXIT_USAGE 2

static const char usage[] = "Yoke boots a PHP application once in each worker, and serves it over HTTP.\n"
                            "\n"
                            "Usage:\n"
                            "  yoke serve [SCRIPT] [OPTIONS]           Run the server; \"yoke\" alone does too\n"
                            "  yoke status [OPTIONS]                   Show a running server's workers\n"
                            "  yoke reload [OPTIONS]                   Switch it to new code, and wait for that\n"
                            "  yoke config --check [SCRIPT] [OPTIONS]  List the faults in the settings\n"
                            "  yoke config --manual                    Print the manual's page of settings\n"
                            "  yoke --version, yoke --help\n"
                            "\n"
                            "An option overrides the environment variable that is named beside it.\n";

typedef int command(const struct config *config, struct config_report *report);

static int print_help(const struct config *config, struct config_report *report)
{
    (void)config;
    (void)report;
    fputs(usage, stdout);
    describe_options(stdout);
    return EXIT_SUCCESS;
}

static int print_manual(const struct config *config, struct config_report *report)
{
    (void)config;
    (void)report;
    describe_manual(stdout);
    return EXIT_SUCCESS;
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

static bool take_first(char **arguments, const char *word)
{
    return *arguments && strcmp(*arguments, word) == 0 && take_word(arguments, word);
}

/* Takes the command's own words out of the arguments. Returns NULL if there is no such command. */
static command *take_command(char **arguments)
{
    if (take_word(arguments, "--help") || take_word(arguments, "-h") || take_first(arguments, "help")) {
        *arguments = NULL;
        return print_help;
    }
    if (take_first(arguments, "config")) {
        if (take_word(arguments, "--check"))
            return serve_check;
        return take_word(arguments, "--manual") ? print_manual : print_help;
    }
    if (take_word(arguments, "--version") || take_word(arguments, "-v"))
        return print_version;
    if (take_first(arguments, "status"))
        return show_status;
    if (take_first(arguments, "reload"))
        return reload;
    return !*arguments || **arguments == '-' || take_first(arguments, "serve") ? serve : NULL;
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

    command *run = take_command(arguments);
    if (!run)
        notes_add(&report.faults, "\"%s\" is not a command. To serve a script, run \"yoke serve SCRIPT\"", *arguments);
    else if ((run == show_status || run == reload) && *arguments && **arguments != '-')
        notes_add(&report.faults, "\"%s\" is not an option", *arguments);
    if (run && report.faults.count == 0 && config_load(&config, arguments, &report) == 0) {
        exit_code = run(&config, &report);
    } else {
        print_faults(&report.faults);
        fputs("See \"yoke --help\".\n", stderr);
    }
    config_free(&config);
    config_report_free(&report);
    return exit_code;
}
