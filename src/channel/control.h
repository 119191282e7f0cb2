/*
 * What the supervisor and one engine say to each other, over a SOCK_SEQPACKET pair. The host reads the engine's end,
 * and it and all its workers write to it. So the supervisor reads the end of the stream only when all of them are gone.
 *
 * `yoke-engine --describe` prints "PHP <version>, workers as <processes|threads>" and exits.
 * `yoke-engine --serve <build id>` is a generation. Given another build's id, it exits with CONTROL_EXIT_OTHER_BUILD.
 * It starts with the descriptors below, exits once the supervisor shuts down its writing side and no worker is left,
 * and is killed by the kernel, workers and all, if the thread that started it dies.
 */
#pragma once

#include "channel/channel.h"
#include "config/config.h"

#include <limits.h>
#include <signal.h>

#define CONTROL_SOCKET_FD 3
#define CONTROL_MEMORY_FD 4
#define CONTROL_FIRST_LOOP_BELL_FD 5

#define CONTROL_EXIT_OTHER_BUILD 78

/*
 * Sent to a worker's thread, makes the PHP code that it runs look at its deadline and its orders, and add a heartbeat.
 * It is harmless at any moment, so send it whenever in doubt, and again for as long as a deadline stays overdue.
 */
#define CONTROL_INTERRUPT_SIGNAL SIGURG

enum control_kind {
    /* To the engine. */
    CONTROL_SETUP, /* first, and once. The text is a struct control_setup, followed by lines of php.ini */
    CONTROL_SPAWN, /* with the seat's bell attached */

    /* From the host. */
    CONTROL_STARTED,      /* PHP is up. The text is the path of php.ini, empty if there is none */
    CONTROL_START_FAILED, /* the text says why and what to do; the engine exits */
    CONTROL_GONE,         /* once for each spawn, even one that failed. The worker will not touch its seat again */

    /* From a worker. */
    CONTROL_SPAWNED,     /* it exists, and can be signalled */
    CONTROL_BOOT_FAILED, /* the entry script ended without entering the loop. The text is PHP's error, or says so */
    CONTROL_READY,       /* it has entered the loop */
    CONTROL_LEAVING,     /* at most once: it takes no more requests by its own choice. Also see CONTROL_LEFT */
    CONTROL_LEFT,        /* its loop has returned, for any reason; the rest of the script runs */
    CONTROL_WANT_RELOAD, /* OPcache waits for a restart, which only a new generation can give */
    CONTROL_FETCH,       /* with a socket attached, on which the same message comes back with the item attached */

    /* From either. The text is one formatted line. */
    CONTROL_LOG,
};

/*
 * Why a worker leaves. After CONTROL_EXIT_ERROR it cancels its parked requests itself. Otherwise they go on until the
 * supervisor orders them cancelled. The supervisor logs the recycle.
 */
enum control_exit {
    CONTROL_EXIT_NONE,
    CONTROL_EXIT_SCHEDULED,
    CONTROL_EXIT_MAX_MEMORY,
    CONTROL_EXIT_ERROR,
    CONTROL_EXIT_COUNT,
};

/* "scheduled", "max_memory" or "error"; NULL for any other value. */
const char *control_exit_name(enum control_exit exit);

/* What workers need to pass tasks to each other: see tasks.h. */
enum control_item {
    CONTROL_ITEM_BOARD,
    CONTROL_ITEM_LANE,
    CONTROL_ITEM_BELL,
};

struct control_setup {
    struct channel_geometry geometry;
    struct worker_config worker;
    uint32_t workers_max;
    bool has_no_root; /* `document_root` is then only the entry file's folder */
    enum log_level log_level;
    enum log_format log_format;
    bool is_classic;           /* worker mode is off, and `entry_file` may be empty */
    char entry_file[PATH_MAX]; /* these two with symbolic links resolved */
    char document_root[PATH_MAX];
    char async_bootstrap[PATH_MAX]; /* resolved too; empty if there is none */
    char php_ini[PATH_MAX];         /* empty: where PHP looks by itself */
};

struct control_message {
    uint32_t kind;
    uint32_t seat;
    union {
        struct {
            uint32_t worker_id;
            bool runs_tasks;
        } spawn;
        struct {
            uint32_t item; /* enum control_item */
            uint32_t seat;
            int32_t error; /* this and the next in the answer */
            uint64_t lane_id;
        } fetch;
        struct {
            bool uses_threads;
            uint64_t post_max_size;
            char php_version[32];
        } started;
        struct {
            int32_t pid;
            int32_t tid;
        } spawned;
        struct {
            bool prefers_dynamic_pool;
        } ready;
        struct {
            uint32_t reason; /* enum control_exit */
            uint64_t memory_bytes;
            uint64_t max_memory_bytes;
        } leaving;
        struct {
            int32_t wait_status; /* as from waitpid(); 0 for a thread */
            int32_t spawn_errno; /* not 0 if it could not be started */
        } gone;
    };
};

#define CONTROL_TEXT_MAX 65536

struct control_packet {
    struct control_message message;
    size_t text_length;
    int descriptor;                  /* the receiver's to close; -1 if none came */
    char text[CONTROL_TEXT_MAX + 1]; /* NUL-terminated */
};

/* `descriptor` is -1 or one to attach; it stays the caller's. A text past the limit is cut. */
int control_send(int socket, const struct control_message *message, struct span text, int descriptor);

/* Returns 1, 0 at the end of the stream, or an error; -EAGAIN on a non-blocking socket with nothing to read. */
int control_receive(int socket, struct control_packet *packet);
