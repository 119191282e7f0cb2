#include "supervisor/output.h"

#include "base/log.h"
#include "base/log_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Enough to empty a full pipe, and no more, so that a chatty writer cannot keep the loop to itself. */
#define READS_PER_TURN 4

struct output {
    struct list link;
    uv_poll_t poll;
    int pipe;
    int target;
    size_t length;
    char buffer[LOG_LINE_MAX + 1]; /* with room for a line end */
};

static void push_unfinished_line(struct output *output)
{
    output->buffer[output->length] = '\n';
    log_writer_push(output->target, (struct span){output->buffer, output->length + 1});
    output->length = 0;
}

static void push_lines(struct output *output)
{
    const char *last = memrchr(output->buffer, '\n', output->length);
    if (last != NULL) {
        size_t whole = (size_t)(last + 1 - output->buffer);
        log_writer_push(output->target, (struct span){output->buffer, whole});
        output->length -= whole;
        memmove(output->buffer, last + 1, output->length);
    } else if (output->length == LOG_LINE_MAX) {
        push_unfinished_line(output);
    }
}

/* Returns false once no writer is left. */
static bool forward(struct output *output)
{
    for (int turn = 0; turn < READS_PER_TURN; turn++) {
        ssize_t length = read(output->pipe, output->buffer + output->length, LOG_LINE_MAX - output->length);
        if (length <= 0)
            return length < 0 && errno == EAGAIN;
        output->length += (size_t)length;
        push_lines(output);
    }
    return true;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void output_close(struct output *output)
{
    if (output->length > 0)
        push_unfinished_line(output);
    list_remove(&output->link);
    uv_close((uv_handle_t *)&output->poll, on_closed);
    close(output->pipe);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    if (!forward(poll->data) || status < 0)
        output_close(poll->data);
}

int output_open(uv_loop_t *loop, struct list *outputs, int target)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    struct output *output = calloc(1, sizeof(*output));
    int error = output != NULL ? uv_poll_init(loop, &output->poll, ends[0]) : -ENOMEM;
    if (error < 0) {
        free(output);
        close(ends[0]);
        close(ends[1]);
        return error;
    }
    output->pipe = ends[0];
    output->target = target;
    output->poll.data = output;
    list_append(outputs, &output->link);
    uv_poll_start(&output->poll, UV_READABLE, on_readable);
    return ends[1];
}

void output_close_all(struct list *outputs)
{
    while (!list_is_empty(outputs)) {
        struct output *output = CONTAINER_OF(outputs->next, struct output, link);
        forward(output);
        output_close(output);
    }
}
