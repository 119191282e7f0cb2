/* UTF-8 by RFC 3629, whatever the locale. */
#pragma once

#include "base/span.h"

#include <stdint.h>

#define UTF8_REPLACEMENT 0xfffdU

/* Reads the first character of a text that is not empty, and returns its length. A bad byte is UTF8_REPLACEMENT. */
size_t utf8_decode(struct span text, uint32_t *character);

/* A copy in valid UTF-8 with a NUL at its end, for the caller to free. */
char *utf8_repair(struct span text);
