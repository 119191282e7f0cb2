#include "cli/completion.h"

#include "base/span.h"
#include "cli/command.h"
#include "config/settings.h"

static bool has_placeholder(const struct setting *setting, const char *placeholder)
{
    return setting->placeholder && strcmp(setting->placeholder, placeholder) == 0;
}

static bool takes_folder(const struct setting *setting)
{
    return has_placeholder(setting, "DIR");
}

static bool takes_file(const struct setting *setting)
{
    return has_placeholder(setting, "FILE") || (setting->kind == SETTING_PATH && !takes_folder(setting));
}

static void print_words(FILE *out, const struct setting *setting)
{
    for (const char *const *word = setting->words; *word; word++)
        fprintf(out, "%s%s", *word, word[1] ? " " : "");
}

/* What can come first on the command line, each once. */
static void print_first_words(FILE *out)
{
    const char *last = "";
    for (const struct command *command = commands; command->help; command++) {
        const char *word = command->word ? command->word : command->flag;
        if (strcmp(word, last) != 0)
            fprintf(out, " %s", word);
        last = word;
    }
}

static void print_bash_value(FILE *out, const struct setting *setting)
{
    fprintf(out, "    %s) ", setting->flag);
    if (setting->words) {
        fputs("COMPREPLY=($(compgen -W '", out);
        print_words(out, setting);
        fputs("' -- \"$cur\")); ", out);
    } else if (takes_folder(setting) || takes_file(setting)) {
        fputs(takes_folder(setting) ? "_filedir -d; " : "_filedir; ", out);
    }
    fputs("return ;;\n", out);
}

void completion_print_bash(FILE *out)
{
    fputs("_yoke() {\n"
          "    local cur prev words cword split choices\n"
          "    _init_completion -s || return\n"
          "    case $prev in\n",
          out);
    for (size_t row = 0; row < settings_count; row++) {
        if (settings[row].kind != SETTING_SWITCH)
            print_bash_value(out, &settings[row]);
    }
    fputs("    esac\n    ((cword == 1)) && choices='", out);
    print_first_words(out);
    fputs("'\n", out);
    for (const struct command *command = commands; command->help; command++) {
        if (command->word && command->flag)
            fprintf(out, "    [[ ${words[1]} == %s ]] && choices+=' %s'\n", command->word, command->flag);
    }
    fputs("    [[ $cur == -* ]] && choices+='", out);
    for (size_t row = 0; row < settings_count; row++)
        fprintf(out, " %s", settings[row].flag);
    fputs("'\n"
          "    COMPREPLY=($(compgen -W \"$choices\" -- \"$cur\"))\n"
          "    ((cword == 1)) || [[ $cur == -* ]] || _filedir php\n"
          "}\n"
          "complete -F _yoke yoke\n",
          out);
}

/* The first sentence, in brackets, for use inside single quotes. */
static void print_zsh_summary(FILE *out, const char *help)
{
    fputc('[', out);
    for (; *help && !(help[0] == '.' && (help[1] == ' ' || !help[1])); help++) {
        if (*help == '\'')
            fputs("'\\''", out);
        else if (*help != '`')
            fprintf(out, "%s%c", strchr("[]:\\", *help) ? "\\" : "", *help);
    }
    fputc(']', out);
}

static void print_zsh_option(FILE *out, const struct setting *setting)
{
    bool is_switch = setting->kind == SETTING_SWITCH;
    if (setting->kind == SETTING_INI)
        fprintf(out, "    '*%s+", setting->flag);
    else
        fprintf(out, "    '%s%s", setting->flag, is_switch ? "" : "=");
    print_zsh_summary(out, setting->help);
    if (setting->words) {
        fputs(setting->kind == SETTING_WORDS ? ":values:_sequence compadd - " : ":value:compadd ", out);
        print_words(out, setting);
    } else if (!is_switch) {
        fputs(takes_folder(setting) ? ":folder:_files -/" : takes_file(setting) ? ":file:_files" : ":value: ", out);
    }
    fputs("'\n", out);
}

void completion_print_zsh(FILE *out)
{
    fputs("#compdef yoke\n\nlocal -a specs=(\n", out);
    for (size_t row = 0; row < settings_count; row++)
        print_zsh_option(out, &settings[row]);
    fputs(")\n", out);
    for (const struct command *command = commands; command->help; command++) {
        if (!command->flag)
            continue;
        if (command->word)
            fprintf(out, "[[ $words[2] == %s ]] && ", command->word);
        fprintf(out, "specs+=('%s", command->flag);
        print_zsh_summary(out, command->help);
        fputs("')\n", out);
    }
    fputs("_arguments -S $specs '1:command:(", out);
    for (const struct command *command = commands; command->help; command++) {
        if (command->word)
            fprintf(out, " %s", command->word);
    }
    fputs(")' '2:script:_files -g \"*.php(-.)\"'\n", out);
}
