#include "cli/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE_SECONDS 5

/* A question, which comes back as its answer. */
struct message {
    uint32_t serial;
    uint32_t index;
    int error;
};

union attachment {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

/* Opening a device can have effects, and opening a pipe can wait for ever. */
static int open_regular(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode))
        return -EINVAL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return file < 0 ? -errno : file;
}

static void answer(int socket, struct message message, int file)
{
    union attachment attachment = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(file)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&attachment.header), &file, sizeof(file));
    message.error = file < 0 ? file : 0;
    struct msghdr envelope = {
        .msg_iov = &(struct iovec){&message, sizeof(message)},
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = file < 0 ? 0 : sizeof(attachment),
    };
    sendmsg(socket, &envelope, MSG_NOSIGNAL);
}

static _Noreturn void keep(const struct keeper *keeper, int socket)
{
    /* Signals for yoke's whole group, such as a reload's, are not meant for this process. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);

    struct message message;
    while (recv(STDIN_FILENO, &message, sizeof(message), 0) == sizeof(message) && message.index < keeper->path_count) {
        int file = open_regular(keeper->paths[message.index]);
        answer(STDIN_FILENO, message, file);
        if (file >= 0)
            close(file);
    }
    _exit(0);
}

int keeper_start(struct keeper *keeper, const char *const *paths, size_t path_count)
{
    *keeper = (struct keeper){.paths = paths, .path_count = path_count, .socket = -1};
    if (geteuid() != 0)
        return 0;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0)
        keep(keeper, ends[1]);
    int error = pid < 0 ? -errno : 0;
    close(ends[1]);
    keeper->socket = ends[0];
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS, 0}, sizeof(struct timeval));
    return error;
}

void keeper_stop(struct keeper *keeper)
{
    if (keeper->socket >= 0)
        close(keeper->socket);
    keeper->socket = -1;
}

/* Returns the file or the error that came with it. */
static int take_answer(int socket, struct message *message)
{
    union attachment attachment;
    struct msghdr envelope = {
        .msg_iov = &(struct iovec){message, sizeof(*message)},
        .msg_iovlen = 1,
        .msg_control = &attachment,
        .msg_controllen = sizeof(attachment),
    };
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, MSG_CMSG_CLOEXEC)) != sizeof(*message))
        return -ESRCH;
    int file = message->error < 0 ? message->error : -EMFILE;
    if (envelope.msg_controllen >= CMSG_LEN(sizeof(file)))
        memcpy(&file, CMSG_DATA(&attachment.header), sizeof(file));
    return file;
}

int keeper_open(struct keeper *keeper, uint32_t index)
{
    if (keeper->socket < 0)
        return open_regular(keeper->paths[index]);
    struct message message = {.serial = ++keeper->serial, .index = index};
    if (send(keeper->socket, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return -ESRCH;
    for (;;) {
        int file = take_answer(keeper->socket, &message);
        if (file == -ESRCH || message.serial == keeper->serial)
            return file;
        /* The late answer to an earlier question. */
        if (file >= 0)
            close(file);
    }
}
