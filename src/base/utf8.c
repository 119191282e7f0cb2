#include "base/utf8.h"

#include "base/memory.h"

size_t utf8_decode(struct span text, uint32_t *character)
{
    static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};

    const unsigned char *bytes = (const unsigned char *)text.data;
    *character = bytes[0] < 0x80 ? bytes[0] : UTF8_REPLACEMENT;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > text.length)
        return 1;

    uint32_t value = bytes[0] & 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < smallest_of_length[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 1;
    *character = value;
    return length;
}

bool utf8_is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

char *utf8_printable(const char *text, const char *kept)
{
    struct span replacement = SPAN("\ufffd");
    size_t length = strlen(text);
    char *printable = memory_require(malloc(length * replacement.length + 1));
    char *end = printable;
    for (size_t at = 0; at < length;) {
        uint32_t character;
        struct span next = {text + at, utf8_decode((struct span){text + at, length - at}, &character)};
        at += next.length;
        if (character == UTF8_REPLACEMENT || (utf8_is_control(character) && !strchr(kept, next.data[0])))
            next = replacement;
        end = mempcpy(end, next.data, next.length);
    }
    *end = '\0';
    return printable;
}
