#include "engine/engine.h"

#include <stdarg.h>
#include <unistd.h>

ZEND_TSRMLS_CACHE_DEFINE()

struct engine engine;

struct span engine_root_prefix(void)
{
    return span_of(strcmp(engine.setup.document_root, "/") != 0 ? engine.setup.document_root : "");
}

const char *engine_path_below_root(const char *path)
{
    struct span root = engine_root_prefix();
    return strncmp(path, root.data, root.length) == 0 && path[root.length] == '/' ? path + root.length : NULL;
}

void engine_tell(struct control_message message, struct span text)
{
    control_send(CONTROL_SOCKET_FD, &message, text, -1);
}

void engine_refuse_to_start(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    engine_tell((struct control_message){.kind = CONTROL_START_FAILED}, span_of(text));
    _exit(EXIT_FAILURE);
}
