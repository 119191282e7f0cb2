/* UTF-8 by RFC 3629, whatever the locale. */
#pragma once

#include "base/span.h"

#include <stdint.h>

#define UTF8_REPLACEMENT 0xfffdU

/* Reads the first character of a text that is not empty, and returns its length. A bad byte is UTF8_REPLACEMENT. */
size_t utf8_decode(struct span text, uint32_t *character);

/* Whether a character can move a terminal's cursor, break a line or reverse the text around it. */
bool utf8_is_control(uint32_t character);

/* A copy, for the caller to free, with UTF8_REPLACEMENT for each bad byte and each control that is not in `kept`. */
char *utf8_printable(const char *text, const char *kept);
