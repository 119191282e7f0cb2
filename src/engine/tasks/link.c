#include "engine/tasks/link.h"

#include "base/memory.h"

#include <fcntl.h>
#include <sys/socket.h>

WORKER_LOCAL struct task_board *task_board;

/* By seat; 0 until fetched. A seat keeps its bell for as long as the server runs. */
static WORKER_LOCAL int *bells;

/* Only the host reads the engine's control socket, so the answer comes through a socket that goes with the question. */
static int fetch(enum control_item item, uint32_t seat, uint64_t *lane_id)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    fcntl(pair[1], F_SETFL, O_NONBLOCK);
    struct control_message question = {.kind = CONTROL_FETCH, .seat = worker.post.seat, .fetch = {item, seat}};
    int result = control_send(CONTROL_SOCKET_FD, &question, SPAN(""), pair[1]);
    close(pair[1]);
    struct control_packet *answer = memory_require(malloc(sizeof(*answer)));
    if (result == 0 && control_receive(pair[0], answer) <= 0)
        result = -EMFILE;
    if (result == 0) {
        *lane_id = answer->message.fetch.lane_id;
        result = answer->message.fetch.error;
    }
    /* A descriptor is lost on the way, the question's or the answer's, when its receiver has too many. */
    if (result == 0)
        result = answer->descriptor >= 0 ? answer->descriptor : -EMFILE;
    free(answer);
    close(pair[0]);
    return result;
}

int link_open(void)
{
    if (task_board != NULL)
        return 0;
    int memory = fetch(CONTROL_ITEM_BOARD, worker.post.seat, &(uint64_t){0});
    if (memory < 0)
        return memory;
    task_board = task_board_map(memory);
    close(memory);
    if (task_board == NULL)
        return -ENOMEM;
    bells = memory_require(calloc(engine.setup.geometry.seats, sizeof(int)));
    return 0;
}

void link_close(void)
{
    for (uint32_t seat = 0; seat < engine.setup.geometry.seats; seat++) {
        if (bells[seat] > 0)
            close(bells[seat]);
    }
    free(bells);
    task_board_unmap(task_board);
    task_board = NULL;
}

int link_fetch_lane(uint32_t seat, struct lane_memory *memory)
{
    memory->descriptor = fetch(CONTROL_ITEM_LANE, seat, &memory->id);
    return MIN(memory->descriptor, 0);
}

int link_bell(uint32_t seat)
{
    if (seat == worker.post.seat)
        return worker.post.bell;
    if (bells[seat] <= 0)
        bells[seat] = fetch(CONTROL_ITEM_BELL, seat, &(uint64_t){0});
    return bells[seat];
}
