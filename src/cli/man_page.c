#include "cli/man_page.h"

#include "base/version.h"
#include "cli/command.h"
#include "config/describe.h"

#include <stdlib.h>

static const char closing_sections[] =
    ".SH SIGNALS\n"
    ".TP\n.B SIGHUP\nReload.\n"
    ".TP\n.BR SIGTERM \", \" SIGINT \", \" SIGQUIT\nFinish the requests in flight, and exit.\n"
    ".SH EXIT STATUS\n"
    "0 on success, 2 for a command line that makes no sense, and 1 for any other failure.\n"
    ".SH SEE ALSO\n"
    ".BR php (1)\n"
    ".PP\n"
    "The manual is installed in\n.IR share/doc/yoke .\n";

/* What is between back-quotes becomes bold. */
static void print_escaped(FILE *out, const char *text)
{
    bool is_bold = false;
    for (; *text; text++) {
        if (*text == '`')
            fputs((is_bold = !is_bold) ? "\\fB" : "\\fR", out);
        else if (*text == '-')
            fputs("\\-", out);
        else if (*text == '\\')
            fputs("\\e", out);
        else
            fputc(*text, out);
    }
}

static void print_line(FILE *out, const char *text)
{
    fputs("\\&", out);
    print_escaped(out, text);
    fputc('\n', out);
}

static void print_command(FILE *out, const struct command *command)
{
    char *synopsis = command_synopsis(command);
    fputs(".TP\n.B yoke ", out);
    print_escaped(out, synopsis);
    fputc('\n', out);
    print_line(out, command->help);
    free(synopsis);
}

static void print_option(FILE *out, const struct setting *setting)
{
    char *operand = describe_operand(setting);
    char *meaning = describe_meaning(setting);
    fputs(".TP\n\\fB", out);
    print_escaped(out, setting->flag);
    fprintf(out, "\\fR \\fI%s\\fR", operand);
    if (setting->variable)
        fprintf(out, " (%s)", setting->variable);
    fputc('\n', out);
    print_line(out, meaning);
    free(meaning);
    free(operand);
}

void man_page_print(FILE *out)
{
    fprintf(out, ".TH YOKE 1 \"\" \"Yoke %s\"\n.nh\n.ad l\n", yoke_version);
    fputs(".SH NAME\nyoke \\- PHP application server\n"
          ".SH SYNOPSIS\n.B yoke\n.RI [ COMMAND \"] [\" OPTIONS ]\n"
          ".SH DESCRIPTION\n" COMMAND_SUMMARY "\n.SH COMMANDS\n",
          out);
    for (const struct command *command = commands; command->help; command++)
        print_command(out, command);
    fputs(".SH OPTIONS\n" COMMAND_OPTIONS_RULE "\n", out);
    for (size_t row = 0; row < settings_count; row++) {
        if (settings[row].section)
            fprintf(out, ".SS %s\n", settings[row].section);
        print_option(out, &settings[row]);
    }
    fputs(closing_sections, out);
}
