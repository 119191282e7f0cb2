#include "gateway/files/path.h"

#include "base/utf8.h"
#include "http/syntax.h"

#include <errno.h>

#define WELL_KNOWN SPAN("/.well-known/")

static bool is_letter(char c)
{
    return ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z';
}

static bool is_well_known(struct span path)
{
    return path.length > WELL_KNOWN.length && span_equals(span_before(path, WELL_KNOWN.length), WELL_KNOWN);
}

bool path_has_dot_segment(struct span path)
{
    struct span rest = span_after(path, is_well_known(path));
    return memmem(rest.data, rest.length, "/.", 2) != NULL;
}

size_t path_next_script(struct span path, size_t from)
{
    const struct span suffix = SPAN(".php");
    for (size_t end = from + suffix.length; end <= path.length; end++) {
        if ((end == path.length || path.data[end] == '/') &&
            span_equals_folded((struct span){path.data + end - suffix.length, suffix.length}, suffix))
            return end;
    }
    return 0;
}

struct span path_extension(struct span path)
{
    size_t start = path.length;
    while (start > 0 &&
           (is_letter(path.data[start - 1]) || (path.data[start - 1] >= '0' && path.data[start - 1] <= '9')))
        start--;
    return span_after(path, start > 0 && path.data[start - 1] == '.' ? start : path.length);
}

/* `rest` follows a dot. Only at the name's end do further letters not matter: index.phpold, but jquery.phpdate.js. */
static bool begins_source_extension(struct span rest)
{
    static const char *const extensions[] = {"php", "phps", "phpt", "pht", "phtm", "phtml", "phar", "inc"};
    size_t letters = 0;
    while (letters < rest.length && is_letter(rest.data[letters]))
        letters++;
    for (size_t i = 0; i < ARRAY_LENGTH(extensions); i++) {
        if (span_equals_folded(span_before(rest, letters), span_of(extensions[i])))
            return true;
    }
    return letters > 3 && span_equals_folded(span_before(rest, 3), SPAN("php")) &&
           memchr(rest.data, '.', rest.length) == NULL;
}

bool path_names_source(struct span path)
{
    for (size_t i = path.length; i > 0 && path.data[i - 1] != '/'; i--) {
        if (path.data[i - 1] == '.' && begins_source_extension(span_after(path, i)))
            return true;
    }
    return false;
}

static bool is_utf8(struct span text)
{
    while (text.length > 0) {
        uint32_t character;
        size_t length = utf8_decode(text, &character);
        if (character == UTF8_REPLACEMENT && length == 1)
            return false;
        text = span_after(text, length);
    }
    return true;
}

static enum path_class class_of(const struct path *path)
{
    if (path_has_dot_segment(path->text))
        return PATH_HIDDEN;
    if (path_next_script(path->text, 0) > 0)
        return path->is_well_known ? PATH_HIDDEN : PATH_SCRIPT;
    return path_extension(path->text).length > 0 ? PATH_ASSET : PATH_BARE;
}

int path_parse(struct span target, char *out, struct path *path)
{
    size_t length = 0;
    bool has_dot = false;
    bool is_ascii = true;
    out[length++] = '/';
    for (size_t i = 0; i < target.length && target.data[i] != '?'; i++) {
        char c = target.data[i];
        if (c == '%') {
            int high = i + 2 < target.length ? http_hex_value(target.data[i + 1]) : -1;
            int low = high >= 0 ? http_hex_value(target.data[i + 2]) : -1;
            if (low < 0)
                return -EINVAL;
            c = (char)(high * 16 + low);
            i += 2;
        }
        if (c == '\0')
            return -EINVAL;
        has_dot |= c == '.';
        is_ascii &= (unsigned char)c < 0x80;
        if (c != '/' || out[length - 1] != '/')
            out[length++] = c;
    }
    *path = (struct path){.text = {out, length}, .class = PATH_BARE};
    if (has_dot) {
        path->is_well_known = is_well_known(path->text);
        path->class = class_of(path);
    }
    if (!is_ascii && !is_utf8(path->text))
        path->class = PATH_HIDDEN;
    return 0;
}
