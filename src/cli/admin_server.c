#include "cli/admin_server.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "cli/admin_socket.h"
#include "cli/status.h"

static void answer(struct caller *caller, char *text)
{
    caller_answer(caller, text, strlen(text));
}

static void on_reloaded(void *context, const char *error)
{
    if (!error) {
        answer(context, memory_format(ADMIN_SUCCESS "Reloaded\n"));
        return;
    }
    char *printable = utf8_printable(error, "\n\t");
    answer(context, memory_format(ADMIN_FAILURE "yoke: Reload failed: %s\n", printable));
    free(printable);
}

/* A bad certificate is no reason to go on with old code, but the caller must hear of it. */
static void reload(struct server *server, struct caller *caller)
{
    char *error = certificate_reload(&server->certificate);
    if (error) {
        char *text = memory_format("%s. The old certificate stays in use, and only the code is reloaded", error);
        server_reload(server, NULL, NULL);
        on_reloaded(caller, text);
        free(text);
        free(error);
    } else {
        caller_hold(caller);
        server_reload(server, on_reloaded, caller);
    }
}

static void answer_status(struct server *server, struct caller *caller)
{
    char *text;
    size_t length;
    FILE *out = memory_require(open_memstream(&text, &length));
    fputs(ADMIN_SUCCESS, out);
    status_print(out, server);
    fclose(out);
    caller_answer(caller, text, length);
}

static void on_question(void *context, struct caller *caller, char *text, size_t length)
{
    struct server *server = context;
    struct span question = {text, length};
    if (!memchr(text, '\n', length))
        return;
    if (span_equals(question, SPAN(ADMIN_STATUS))) {
        answer_status(server, caller);
    } else if (!span_equals(question, SPAN(ADMIN_RELOAD))) {
        answer(caller, memory_format(ADMIN_FAILURE "yoke: The server does not know this command\n"));
    } else if (server->phase != SERVER_RUNNING) {
        on_reloaded(caller, "the server is shutting down");
    } else {
        reload(server, caller);
    }
}

int admin_server_start(struct server *server)
{
    server->admin = (struct responder){.ask = on_question, .context = server};
    return responder_start(&server->admin, &server->loop, server->admin_listener.socket, AF_UNIX);
}
