#include "base/log_writer.h"

#include "base/clock.h"
#include "base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* A sixth of a second of access log at 100,000 requests a second. Pages that are never filled cost nothing. */
#define BUFFER_BYTES ((size_t)4 * 1024 * 1024)
/* After each write the thread rests this long, so a busy log costs one wake-up for many lines, and none to push. */
#define GATHER_NS (2 * NS_PER_MS)
#define STOP_PATIENCE_SECONDS 1

/* Pushes fill one buffer while the thread writes the other. */
struct stream {
    int descriptor;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    bool is_stopping;
    uint64_t dropped;
    size_t length;
    size_t filling;
    char buffers[2][BUFFER_BYTES];
};

static struct stream streams[2];
static size_t stream_count;

/* What cannot be written, to a closed pipe or a full disk, is lost: there is nowhere to say so. */
static void write_whole(int descriptor, const char *data, size_t length)
{
    while (length > 0) {
        ssize_t written = write(descriptor, data, length);
        if (written >= 0) {
            data += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

static void report_dropped(const struct stream *stream, uint64_t dropped)
{
    struct log_field fields[] = {
        LOG_NUMBER("dropped", dropped),
        LOG_TEXT("stream", stream->descriptor == STDOUT_FILENO ? "stdout" : "stderr"),
    };
    log_write(LOG_LEVEL_WARN, "Log lines were dropped because their reader fell behind", fields, ARRAY_LENGTH(fields));
}

static void *stream_run(void *argument)
{
    struct stream *stream = argument;
    for (;;) {
        pthread_mutex_lock(&stream->lock);
        while (stream->length == 0 && !stream->is_stopping)
            pthread_cond_wait(&stream->has_work, &stream->lock);
        const char *data = stream->buffers[stream->filling];
        size_t length = stream->length;
        uint64_t dropped = stream->dropped;
        stream->filling ^= 1;
        stream->length = 0;
        stream->dropped = 0;
        pthread_mutex_unlock(&stream->lock);

        if (length == 0)
            return NULL;
        if (dropped)
            report_dropped(stream, dropped);
        write_whole(stream->descriptor, data, length);
        nanosleep(&(struct timespec){.tv_nsec = GATHER_NS}, NULL);
    }
}

static bool stdout_is_stderr(void)
{
    struct stat out;
    struct stat err;
    return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
           out.st_ino == err.st_ino;
}

int log_writer_start(void)
{
    /* Two threads on one pipe would cut each other's lines. */
    size_t wanted = stdout_is_stderr() ? 1 : 2;

    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    int error = 0;
    for (stream_count = 0; stream_count < wanted; stream_count++) {
        struct stream *stream = &streams[stream_count];
        stream->descriptor = stream_count == 0 ? STDOUT_FILENO : STDERR_FILENO;
        stream->is_stopping = false;
        pthread_mutex_init(&stream->lock, NULL);
        pthread_cond_init(&stream->has_work, NULL);
        if ((error = pthread_create(&stream->thread, NULL, stream_run, stream)))
            break;
        pthread_setname_np(stream->thread, "yoke-log");
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return -error;
}

void log_writer_push(int descriptor, struct span text)
{
    struct stream *stream = &streams[descriptor == STDERR_FILENO && stream_count == 2];
    pthread_mutex_lock(&stream->lock);
    bool was_empty = stream->length == 0;
    if (text.length <= BUFFER_BYTES - stream->length) {
        memcpy(stream->buffers[stream->filling] + stream->length, text.data, text.length);
        stream->length += text.length;
    } else {
        stream->dropped++;
    }
    pthread_mutex_unlock(&stream->lock);
    if (was_empty)
        pthread_cond_signal(&stream->has_work);
}

void log_writer_stop(void)
{
    /* Standard output goes last, since it reports what standard error dropped. */
    for (size_t i = stream_count; i-- > 0;) {
        struct stream *stream = &streams[i];
        pthread_mutex_lock(&stream->lock);
        stream->is_stopping = true;
        pthread_mutex_unlock(&stream->lock);
        pthread_cond_signal(&stream->has_work);

        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += STOP_PATIENCE_SECONDS;
        pthread_timedjoin_np(stream->thread, NULL, &deadline);
    }
}
