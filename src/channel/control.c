#include "channel/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

union attachment {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

const char *control_exit_name(enum control_exit exit)
{
    static const char *const names[CONTROL_EXIT_COUNT] = {
        [CONTROL_EXIT_SCHEDULED] = "scheduled",
        [CONTROL_EXIT_MAX_MEMORY] = "max_memory",
        [CONTROL_EXIT_ERROR] = "error",
    };
    return exit < CONTROL_EXIT_COUNT ? names[exit] : NULL;
}

int control_send(int socket, const struct control_message *message, struct span text, int descriptor)
{
    struct iovec parts[] = {
        {(void *)message, sizeof(*message)},
        {(void *)text.data, text.length < CONTROL_TEXT_MAX ? text.length : CONTROL_TEXT_MAX},
    };
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = ARRAY_LENGTH(parts)};
    union attachment attachment = {.bytes = {0}};
    if (descriptor >= 0) {
        attachment.header.cmsg_len = CMSG_LEN(sizeof(int));
        attachment.header.cmsg_level = SOL_SOCKET;
        attachment.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&attachment.header), &descriptor, sizeof(int));
        packet.msg_control = &attachment;
        packet.msg_controllen = sizeof(attachment);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int control_receive(int socket, struct control_packet *packet)
{
    struct iovec parts[] = {{&packet->message, sizeof(packet->message)}, {packet->text, CONTROL_TEXT_MAX}};
    union attachment attachment;
    struct msghdr received = {.msg_iov = parts,
                              .msg_iovlen = ARRAY_LENGTH(parts),
                              .msg_control = &attachment,
                              .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &received, MSG_CMSG_CLOEXEC));
    if (length <= 0)
        return length < 0 ? -errno : 0;

    packet->descriptor = -1;
    if (received.msg_controllen >= CMSG_LEN(sizeof(int)) && attachment.header.cmsg_type == SCM_RIGHTS)
        memcpy(&packet->descriptor, CMSG_DATA(&attachment.header), sizeof(int));
    if ((size_t)length < sizeof(packet->message)) {
        if (packet->descriptor >= 0)
            close(packet->descriptor);
        return -EPROTO;
    }
    packet->text_length = (size_t)length - sizeof(packet->message);
    packet->text[packet->text_length] = '\0';
    return 1;
}
