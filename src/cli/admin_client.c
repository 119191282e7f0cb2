#include "cli/admin_client.h"

#include "base/memory.h"
#include "cli/admin_socket.h"

#include <errno.h>
#include <sys/time.h>
#include <unistd.h>

#define STATUS_TIMEOUT_SECONDS 10

static int print_answer(FILE *server, struct notes *faults)
{
    char line[4096];
    if (!fgets(line, sizeof(line), server)) {
        notes_add(faults, ferror(server) && errno == EAGAIN ? "The server does not answer"
                                                            : "The server closed the connection without an answer");
        return EXIT_FAILURE;
    }
    bool succeeded = strcmp(line, ADMIN_SUCCESS) == 0;
    if (!succeeded && strcmp(line, ADMIN_FAILURE) != 0) {
        notes_add(faults, "What answers there is not yoke's control socket");
        return EXIT_FAILURE;
    }
    while (fgets(line, sizeof(line), server))
        fputs(line, succeeded ? stdout : stderr);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

int admin_client_run(const struct config *config, const char *command, struct notes *faults)
{
    int connection = admin_socket_connect(config, faults);
    if (connection < 0)
        return EXIT_FAILURE;
    /* A reload takes as long as the server's own boot timeout allows. */
    if (strcmp(command, ADMIN_RELOAD) != 0)
        setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = STATUS_TIMEOUT_SECONDS},
                   sizeof(struct timeval));
    send(connection, command, strlen(command), MSG_NOSIGNAL);

    FILE *server = memory_require(fdopen(connection, "r"));
    int exit_code = print_answer(server, faults);
    fclose(server);
    return exit_code;
}
