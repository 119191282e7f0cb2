#include "engine/launcher.h"

#include <php_main.h>

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

static size_t worker_count;

static void report_gone(uint32_t seat, int wait_status, int spawn_errno)
{
    worker_count--;
    engine_tell((struct control_message){.kind = CONTROL_GONE, .seat = seat, .gone = {wait_status, spawn_errno}},
                SPAN(""));
}

bool launcher_has_workers(void)
{
    return worker_count > 0;
}

#ifdef ZTS

/* What the main thread of a process gets, and PHP's code is written for. */
#define THREAD_STACK_BYTES ((size_t)8 << 20)

const bool launcher_uses_threads = true;

static struct thread {
    pthread_t handle;
    struct worker_post post;
} threads[CHANNEL_MAX_SEATS];

/* Each thread writes its seat here as it ends. */
static int ended[2];

int launcher_open(void)
{
    if (pipe2(ended, O_CLOEXEC) < 0)
        engine_refuse_to_start("The engine cannot create a pipe: %s.", strerror(errno));
    return ended[0];
}

static void *run_thread(void *argument)
{
    const struct worker_post *post = argument;
    if (unshare(CLONE_FS) < 0)
        log_warn("Worker threads share one umask, because the system forbids unshare(CLONE_FS)",
                 LOG_TEXT("error", strerror(errno)));
    (void)ts_resource(0);
    ZEND_TSRMLS_CACHE_UPDATE();
    worker_run(*post);
    ts_free_thread();
    if (TEMP_FAILURE_RETRY(write(ended[1], &post->seat, sizeof(post->seat))) < 0)
        abort();
    return NULL;
}

void launcher_start(struct worker_post post)
{
    struct thread *thread = &threads[post.seat];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    thread->post = post;
    worker_count++;
    int error = pthread_create(&thread->handle, &attributes, run_thread, &thread->post);
    pthread_attr_destroy(&attributes);
    if (error != 0) {
        close(post.bell);
        report_gone(post.seat, 0, error);
    }
}

void launcher_reap(void)
{
    uint32_t seat;
    if (read(ended[0], &seat, sizeof(seat)) != sizeof(seat))
        return;
    pthread_join(threads[seat].handle, NULL);
    close(threads[seat].post.bell);
    report_gone(seat, 0, 0);
}

#else

const bool launcher_uses_threads = false;

static pid_t pids[CHANNEL_MAX_SEATS];
static int child_signals;
static sigset_t worker_signal_mask;

int launcher_open(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, &worker_signal_mask);
    child_signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (child_signals < 0)
        engine_refuse_to_start("The engine cannot watch its workers: %s.", strerror(errno));
    return child_signals;
}

__attribute__((noreturn)) static void run_process(struct worker_post post, pid_t host)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != host)
        _exit(EXIT_FAILURE);
    close(child_signals);
    sigprocmask(SIG_SETMASK, &worker_signal_mask, NULL);
#if PHP_VERSION_ID >= 80500
    php_child_init();
#endif
    worker_run(post);
    /* Persistent connections say goodbye to their servers. The rest is cheaper left to the kernel. */
    zend_hash_graceful_reverse_destroy(&EG(persistent_list));
    _exit(EXIT_SUCCESS);
}

void launcher_start(struct worker_post post)
{
    pid_t host = getpid();
    pid_t pid = fork();
    if (pid == 0)
        run_process(post, host);
    worker_count++;
    if (pid < 0)
        report_gone(post.seat, 0, errno);
    else
        pids[post.seat] = pid;
    close(post.bell);
}

void launcher_reap(void)
{
    struct signalfd_siginfo ignored;
    while (read(child_signals, &ignored, sizeof(ignored)) > 0)
        continue;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (uint32_t seat = 0; seat < engine.setup.geometry.seats; seat++) {
            if (pids[seat] == pid) {
                pids[seat] = 0;
                report_gone(seat, status, 0);
            }
        }
    }
}

#endif
