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

char *utf8_repair(struct span text)
{
    struct span replacement = SPAN("\ufffd");
    char *repaired = memory_require(malloc(text.length * replacement.length + 1));
    char *end = repaired;
    for (size_t at = 0; at < text.length;) {
        uint32_t character;
        struct span next = {text.data + at, utf8_decode((struct span){text.data + at, text.length - at}, &character)};
        at += next.length;
        if (character == UTF8_REPLACEMENT)
            next = replacement;
        end = mempcpy(end, next.data, next.length);
    }
    *end = '\0';
    return repaired;
}
