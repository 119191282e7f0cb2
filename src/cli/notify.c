#include "cli/notify.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "config/address.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <unistd.h>

#define PATIENCE_SECONDS 5
/* systemd drops a message of more than 4096 bytes, and one byte can become three. */
#define STATUS_BYTES 1000

static struct address manager;

void notify_open(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (name && address_of_path(&manager, name) == 0 && name[0] == '@') {
        manager.local.sun_path[0] = '\0';
        manager.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    }
    unsetenv("NOTIFY_SOCKET");
}

static void tell(const char *state, const char *status)
{
    if (manager.length == 0)
        return;
    char *cut = memory_format("%.*s", STATUS_BYTES, status);
    char *line = utf8_printable(cut, "");
    char *message = memory_format("%s\nSTATUS=%s", state, line);
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0 ||
        setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){PATIENCE_SECONDS, 0}, sizeof(struct timeval)) ||
        TEMP_FAILURE_RETRY(sendto(sender, message, strlen(message), MSG_NOSIGNAL, &manager.any, manager.length)) < 0)
        log_warn("Cannot reach the service manager at NOTIFY_SOCKET", LOG_TEXT("error", strerror(errno)));
    if (sender >= 0)
        close(sender);
    free(message);
    free(line);
    free(cut);
}

void notify_ready(const char *status)
{
    tell("READY=1", status);
}

void notify_reloading(void)
{
    char *state = memory_format("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_now_ns() / 1000);
    tell(state, "Reloading");
    free(state);
}

void notify_stopping(const char *status)
{
    tell("STOPPING=1", status);
}
