/* Scripts with which a shell completes yoke's commands, options and values. */
#pragma once

#include <stdio.h>

/* Needs the bash-completion package. */
void completion_print_bash(FILE *out);

void completion_print_zsh(FILE *out);
