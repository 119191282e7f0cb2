/* A path that may be looked up cannot leave the root or reach a dot file, and a script is never taken for an asset. */
#include "gateway/files/path.h"

#include "fuzz.h"
#include "http/syntax.h"

static void check_segments(const struct path *path)
{
    char *text = memory_require(strndup(path->text.data, path->text.length));
    REQUIRE(strlen(text) == path->text.length && text[0] == '/' && !strstr(text, "//"));
    bool has_script = false;
    char *rest = text + 1;
    for (char *segment; (segment = strsep(&rest, "/")) != NULL;) {
        REQUIRE(segment[0] != '.' || (segment == text + 1 && strcmp(segment, ".well-known") == 0));
        const char *dot = strrchr(segment, '.');
        bool is_script = dot != NULL && strcasecmp(dot, ".php") == 0;
        REQUIRE(!is_script || rest != NULL || path_names_source(path->text));
        has_script |= is_script;
    }
    REQUIRE(has_script == (path->class == PATH_SCRIPT));
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *input = fuzz_copy(data, size);
    char *out = memory_require(malloc(size + 1));
    struct span target = {input, size};
    struct path path;
    bool is_sound = http_is_sound_path(target);
    if (path_parse(target, out, &path) == 0 && path.class != PATH_HIDDEN) {
        REQUIRE(is_sound);
        check_segments(&path);
        path_names_source(path.text);
    }
    free(out);
    free(input);
    return 0;
}
