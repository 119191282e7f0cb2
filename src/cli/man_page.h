#pragma once

#include <stdio.h>

/* yoke(1), in roff. */
void man_page_print(FILE *out);
