/*
 * Whatever a worker writes into its slot, the gateway stays inside the slot and sends only well-formed heads. The first
 * byte chooses the ending. The rest is the output, and is also tried as the slot's positions.
 */
#include "channel/back.h"
#include "config/address.h"
#include "config/load.h"
#include "fuzz.h"
#include "gateway/gateway.h"
#include "http/syntax.h"

#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#define REQUEST "GET / HTTP/1.1\r\nHost: a\r\nAccept-Encoding: gzip\r\nConnection: close\r\n\r\n"

static struct channel_front front;
static struct channel_front unserved;
static struct channel_back back;
static struct address address;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count;
    (void)arguments;
    static struct config config;
    static struct config_report report;
    static uv_loop_t loop;
    static struct gateway *gateway;
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON, fuzz_discard_log);
    config_load(&config, (char *[]){"--root=false", "worker.php", NULL}, &report);

    /* Binding to no name has the kernel choose one. */
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(bind(listener, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) == 0);
    REQUIRE(listen(listener, 1) == 0 && address_of_socket(&address, listener) == 0);
    struct channel_geometry geometry = {.loops = 1, .slots_per_loop = 64, .seats = 1, .queue_capacity = 64};
    REQUIRE(channel_front_create(&front, geometry) == 0 && channel_front_create(&unserved, geometry) == 0);
    channel_back_init(&back, &front.channel, 0);
    uv_loop_init(&loop);
    REQUIRE(gateway_create(&gateway, &loop, &config, &front, (struct gateway_listeners){listener, NULL, -1}) == 0);
    gateway_open(gateway);
    return 0;
}

static void check_positions(const uint8_t *data, size_t size)
{
    uint64_t words[4] = {0};
    memcpy(words, data, MIN(size, sizeof(words)));
    struct channel_slot *slot = &unserved.channel.slots[0];
    slot->written = words[0];
    slot->base = words[1];
    slot->claim = words[2];
    struct channel_exchange exchange = {.front = &unserved, .output_offset = 100, .consumed = words[3]};
    struct channel_output output;
    REQUIRE(channel_exchange_seat(&exchange) <= 0);
    if (channel_exchange_peek(&exchange, &output) == 0) {
        size_t start = (size_t)(output.bytes.data - channel_area(&unserved.channel, 0));
        REQUIRE(start >= exchange.output_offset && start <= CHANNEL_SLOT_BYTES);
        REQUIRE(output.bytes.length <= CHANNEL_SLOT_BYTES - start && output.ending <= CHANNEL_CUT_SHORT);
    }
}

static struct span take_line(struct span *rest)
{
    const char *end = memmem(rest->data, rest->length, "\r\n", 2);
    REQUIRE(end != NULL);
    struct span line = span_before(*rest, (size_t)(end - rest->data));
    *rest = span_after(*rest, line.length + 2);
    REQUIRE(http_is_text(line));
    return line;
}

static void check_heads(struct span rest)
{
    for (bool is_final = false; !is_final;) {
        struct span line = take_line(&rest);
        REQUIRE(line.length >= strlen("HTTP/1.1 200 ") && span_equals(span_before(line, 9), SPAN("HTTP/1.1 ")));
        is_final = line.data[9] != '1';
        int framings = 0;
        while ((line = take_line(&rest)).length > 0) {
            struct span name = span_before(line, http_token_length(line));
            REQUIRE(name.length > 0 && line.data[name.length] == ':');
            framings +=
                span_equals_folded(name, SPAN("content-length")) || span_equals_folded(name, SPAN("transfer-encoding"));
        }
        REQUIRE(framings <= is_final);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    check_positions(data + 1, size - 1);

    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    REQUIRE(TEMP_FAILURE_RETRY(connect(client, &address.any, address.length)) == 0);
    REQUIRE(write(client, REQUEST, strlen(REQUEST)) > 0);
    struct channel_job job;
    while (!channel_back_take(&back, false, &job))
        sched_yield();
    char *out;
    size_t length = channel_job_room(&job, &out);
    length = MIN(length, size - 1);
    memcpy(out, data + 1, length);
    job.filled += length;
    channel_job_end(&job, CHANNEL_COMPLETE + data[0] % CHANNEL_CUT_SHORT);
    channel_back_flush(&back);

    static char response[2 * CHANNEL_SLOT_BYTES];
    size_t received = 0;
    /* libFuzzer's timer interrupts the wait. */
    for (ssize_t count;
         (count = TEMP_FAILURE_RETRY(read(client, response + received, sizeof(response) - received))) > 0;)
        received += (size_t)count;
    check_heads((struct span){response, received});
    close(client);
    return 0;
}
