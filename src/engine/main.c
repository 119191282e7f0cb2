/* The host: starts PHP once, so that OPcache is shared, and then starts workers as the supervisor asks. */
#include "base/version.h"
#include "engine/compat/libphp.h"
#include "engine/engine.h"
#include "engine/interpreter.h"
#include "engine/launcher.h"

#include <SAPI.h>
#include <php_ini.h>

#include <fcntl.h>
#include <sys/poll.h>
#include <sys/prctl.h>

#define USAGE "yoke-engine is started by yoke. Run `yoke serve`.\n"

static struct control_packet packet;

static void send_log_line(struct span line)
{
    /* A forked child has no control socket, but the supervisor passes on what it prints. */
    if (worker.is_forked_child)
        (void)!write(STDOUT_FILENO, line.data, line.length);
    else
        engine_tell((struct control_message){.kind = CONTROL_LOG}, line);
}

/* Returns the lines of php.ini that came with the setup. */
static const char *receive_setup(void)
{
    if (control_receive(CONTROL_SOCKET_FD, &packet) <= 0 || packet.message.kind != CONTROL_SETUP ||
        packet.text_length < sizeof(engine.setup)) {
        (void)fputs(USAGE, stderr);
        exit(EXIT_FAILURE);
    }
    memcpy(&engine.setup, packet.text, sizeof(engine.setup));
    log_configure(engine.setup.log_level, engine.setup.log_format, send_log_line);
    return packet.text + sizeof(engine.setup);
}

static void attach_channel(void)
{
    int error = channel_map(&engine.channel, CONTROL_MEMORY_FD, engine.setup.geometry);
    if (error < 0)
        engine_refuse_to_start("The engine cannot map the shared memory: %s. Lower MAX_CONNECTIONS, or raise the "
                               "limit on address space.",
                               strerror(-error));
    close(CONTROL_MEMORY_FD);
    for (uint32_t loop = 0; loop < engine.setup.geometry.loops; loop++) {
        engine.channel.loop_bells[loop] = CONTROL_FIRST_LOOP_BELL_FD + (int)loop;
        fcntl(engine.channel.loop_bells[loop], F_SETFD, FD_CLOEXEC);
    }
    fcntl(CONTROL_SOCKET_FD, F_SETFD, FD_CLOEXEC);
}

static void announce_start(void)
{
    struct control_message started = {.kind = CONTROL_STARTED};
    started.started.uses_threads = launcher_uses_threads;
    started.started.post_max_size = SG(post_max_size) > 0 ? (uint64_t)SG(post_max_size) : 0;
    strlcpy(started.started.php_version, libphp_version(), sizeof(started.started.php_version));
    char *ini_path;
    cfg_get_string("cfg_file_path", &ini_path);
    engine_tell(started, span_of(ini_path != NULL ? ini_path : ""));
}

static void host_workers(void)
{
    struct pollfd sources[] = {{CONTROL_SOCKET_FD, POLLIN, 0}, {launcher_open(), POLLIN, 0}};
    while (sources[0].fd >= 0 || launcher_has_workers()) {
        if (ppoll(sources, ARRAY_LENGTH(sources), NULL, NULL) < 0)
            continue;
        if (sources[1].revents != 0)
            launcher_reap();
        if (sources[0].revents == 0)
            continue;
        if (control_receive(CONTROL_SOCKET_FD, &packet) <= 0)
            sources[0].fd = -1;
        else if (packet.message.kind == CONTROL_SPAWN)
            launcher_start((struct worker_post){packet.message.seat, packet.message.spawn.worker_id, packet.descriptor,
                                                packet.message.spawn.runs_tasks});
    }
}

static int describe(void)
{
    interpreter_start_bare();
    printf("PHP %s, workers as %s\n", libphp_version(), launcher_uses_threads ? "threads" : "processes");
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--describe") == 0)
        return describe();
    if (argc == 4 && strcmp(argv[1], "--info") == 0)
        interpreter_print_info(argv[2], argv[3]);
    if (argc != 3 || strcmp(argv[1], "--serve") != 0) {
        (void)fputs(USAGE, stderr);
        return 2;
    }
    if (strcmp(argv[2], yoke_build_id) != 0)
        return CONTROL_EXIT_OTHER_BUILD;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "yoke-engine");
    (void)signal(SIGPIPE, SIG_IGN);
    const char *ini_lines = receive_setup();
    attach_channel();
    interpreter_start(ini_lines);
    announce_start();
    host_workers();
    interpreter_stop();
    return EXIT_SUCCESS;
}
