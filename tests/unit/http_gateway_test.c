/* The gateway with this test as both client and worker, for what a sound PHP worker never does. */
#include "channel/back.h"
#include "gateway/gateway.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define SLOTS 64
#define PATIENCE_MS 15000
#define REQUEST "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"

#define WAIT_UNTIL(condition)                      \
    for (int waited = 0; !(condition); waited++) { \
        assert_true(waited < PATIENCE_MS);         \
        usleep(1000);                              \
    }

static const struct config config = {
    .max_connections = 200,
    .max_header_bytes = 65536,
    .max_header_count = 1000,
    .max_body_size = CONFIG_UNSET,
    .body_spool_max_bytes = CONFIG_UNSET,
    .header_timeout_seconds = 60,
    .body_timeout_seconds = 60,
    .keepalive_timeout_seconds = 60,
    .send_timeout_seconds = 60,
    .response_buffer_bytes = 65536,
    .queue_wait_timeout_ms = 60000,
    .temporary_directory = "/tmp",
};

static uv_loop_t loop;
static struct channel_front front;
static struct channel_back back;
static struct gateway *gateway;
static struct sockaddr_in address;
static char response[1 << 20];

static void discard_log(struct span line)
{
    (void)line;
}

static void start(uint32_t loops)
{
    address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(listener, SOMAXCONN), 0);
    getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    uv_loop_init(&loop);
    assert_int_equal(channel_front_create(&front, (struct channel_geometry){loops, SLOTS, 2, 1024}), 0);
    channel_back_init(&back, &front.channel, 0);
    assert_int_equal(gateway_create(&gateway, &loop, &config, &front, (struct gateway_listeners){listener, NULL, -1}),
                     0);
    gateway_open(gateway);
}

static int stop(void **state)
{
    (void)state;
    gateway_destroy(gateway);
    uv_run(&loop, UV_RUN_DEFAULT);
    channel_front_destroy(&front);
    return uv_loop_close(&loop);
}

static int send_request(const char *text)
{
    int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(write(client, text, strlen(text)), strlen(text));
    return client;
}

static struct channel_job take(void)
{
    struct channel_job job;
    WAIT_UNTIL(channel_back_take(&back, false, &job));
    return job;
}

static void write_head(struct channel_job *job, struct span reason, struct field field)
{
    struct wire_head_writer writer;
    writer.room = channel_job_room(job, &writer.out);
    wire_head_begin(&writer, 200, reason);
    wire_head_add(&writer, field);
    job->filled += writer.length;
}

static void write_body(struct channel_job *job, struct span bytes)
{
    char *out;
    assert_true(channel_job_room(job, &out) >= bytes.length);
    memcpy(out, bytes.data, bytes.length);
    job->filled += bytes.length;
}

static void write_response(struct channel_job *job)
{
    write_head(job, SPAN(""), (struct field){SPAN("A"), SPAN("b")});
    write_body(job, SPAN("hello"));
}

/* Reads to the end of the connection into `response`. Returns false if that was a reset. */
static bool receive(int client)
{
    size_t length = 0;
    ssize_t count;
    do {
        assert_int_equal(poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, PATIENCE_MS), 1);
        count = read(client, response + length, sizeof(response) - 1 - length);
        length += count > 0 ? (size_t)count : 0;
    } while (count > 0);
    response[length] = '\0';
    close(client);
    return count == 0;
}

static void assert_answer(int client, const char *status, const char *body)
{
    assert_true(receive(client));
    assert_memory_equal(response + strlen("HTTP/1.1 "), status, strlen(status));
    assert_string_equal(strstr(response, "\r\n\r\n") + 4, body);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void reclaim(uint32_t overdue_slot)
{
    bool is_done = false;
    gateway_reclaim_seat(gateway, 0, overdue_slot, set_flag, &is_done);
    while (!is_done)
        uv_run(&loop, UV_RUN_ONCE);
}

static void a_dead_worker_costs_only_its_unfinished_requests(void **state)
{
    (void)state;
    start(2);
    int clients[6];
    struct channel_job jobs[5];
    for (int i = 0; i < 5; i++) {
        clients[i] = send_request(i == 4 ? "GET / HTTP/1.0\r\n\r\n" : REQUEST);
        jobs[i] = take();
    }
    clients[5] = send_request(REQUEST);
    /* It finished this one, but died before it could say so. */
    write_response(&jobs[2]);
    atomic_store(&jobs[2].slot->written, jobs[2].filled << CHANNEL_ENDING_BITS | CHANNEL_COMPLETE);
    for (int i = 3; i < 5; i++) {
        write_response(&jobs[i]);
        channel_job_publish(&jobs[i]);
        WAIT_UNTIL(channel_job_is_drained(&jobs[i]));
    }

    reclaim(jobs[1].slot_index);
    assert_answer(clients[0], "500", "500 PHP Worker Error");
    assert_answer(clients[1], "504", "504 Gateway Timeout");
    assert_answer(clients[2], "200", "hello");
    assert_answer(clients[3], "200", "5\r\nhello\r\n");
    assert_false(receive(clients[4]));
    struct channel_job queued = take();
    write_response(&queued);
    channel_job_end(&queued, CHANNEL_COMPLETE);
    assert_answer(clients[5], "200", "hello");
}

static void a_response_cut_short_has_no_end(void **state)
{
    (void)state;
    start(1);
    int client = send_request(REQUEST);
    struct channel_job job = take();
    write_head(&job, SPAN(""), (struct field){SPAN("Content-Length"), SPAN("5")});
    write_body(&job, SPAN("hello"));
    channel_job_end(&job, CHANNEL_CUT_SHORT);
    assert_answer(client, "200", "5\r\nhello\r\n");
}

static void a_worker_cannot_split_a_response(void **state)
{
    (void)state;
    start(1);
    const struct field fields[] = {{SPAN("A"), SPAN("b\r\nEvil: 1")}, {SPAN("Evil: 1\r\nA"), SPAN("b")}};
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        int client = send_request(REQUEST);
        struct channel_job job = take();
        write_head(&job, SPAN("Fine\r\nEvil: 1"), fields[i]);
        channel_job_end(&job, CHANNEL_COMPLETE);
        assert_answer(client, "200 OK\r\n", "");
        assert_null(strstr(response, "Evil"));
    }
}

static void a_position_outside_the_slot_fails_the_request(void **state)
{
    (void)state;
    start(1);
    int client = send_request(REQUEST);
    struct channel_job job = take();
    job.filled = CHANNEL_SLOT_BYTES;
    channel_job_publish(&job);
    assert_answer(client, "500", "500 PHP Worker Error");

    /* The slot is not reused while that worker lives. */
    client = send_request(REQUEST);
    assert_int_equal(take().slot_index, 1);
    reclaim(CHANNEL_NO_SLOT);
    close(client);
    client = send_request(REQUEST);
    assert_int_equal(take().slot_index, 0);
    close(client);
}

static void spoiled_output_still_gets_a_wellformed_answer(void **state)
{
    (void)state;
    start(1);
    unsigned seed = 1;
    for (int round = 0; round < 300; round++) {
        int client = send_request(REQUEST);
        struct channel_job job = take();
        write_response(&job);
        job.area[job.output_offset + rand_r(&seed) % job.filled] = (char)rand_r(&seed);
        channel_job_end(&job, CHANNEL_COMPLETE);
        assert_true(receive(client));
        assert_memory_equal(response, "HTTP/1.1 ", strlen("HTTP/1.1 "));
        assert_non_null(strstr(response, "\r\nContent-Length: "));
    }
}

static blkcnt_t resident_blocks(void)
{
    struct stat status;
    fstat(front.memory, &status);
    return status.st_blocks;
}

static void slots_run_out_politely_and_give_their_pages_back(void **state)
{
    (void)state;
    start(1);
    int clients[SLOTS];
    struct channel_job jobs[SLOTS];
    for (uint32_t i = 0; i < SLOTS; i++) {
        clients[i] = send_request(REQUEST);
        jobs[i] = take();
        assert_int_equal(jobs[i].slot_index, i);
    }
    assert_answer(send_request(REQUEST), "503", "Site is overloaded");

    blkcnt_t peak = resident_blocks();
    for (int i = 1; i < SLOTS; i++) {
        write_response(&jobs[i]);
        channel_job_end(&jobs[i], CHANNEL_COMPLETE);
        assert_answer(clients[i], "200", "hello");
    }
    WAIT_UNTIL(resident_blocks() <= peak - (SLOTS - 1) * (sysconf(_SC_PAGESIZE) / 512));
    struct wire_request kept;
    wire_request_decode(jobs[0].area, &kept);
    assert_string_equal(kept.texts[WIRE_METHOD].data, "GET");
    close(clients[0]);
}

static void loops_share_connections_evenly(void **state)
{
    (void)state;
    start(3);
    int clients[12];
    int counts[3] = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
        clients[i] = send_request(REQUEST);
    for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
        counts[take().slot_index / SLOTS]++;
    assert_memory_equal(counts, ((int[]){4, 4, 4}), sizeof(counts));
    for (size_t i = 0; i < ARRAY_LENGTH(clients); i++)
        close(clients[i]);
}

static void a_boot_error_reaches_queued_and_later_requests(void **state)
{
    (void)state;
    start(1);
    int queued = send_request(REQUEST);
    WAIT_UNTIL(channel_front_depth(&front) == 1);
    gateway_show_boot_error(gateway, "Parse error");
    assert_answer(queued, "500", "Parse error");
    assert_answer(send_request(REQUEST), "500", "Parse error");

    gateway_show_boot_error(gateway, NULL);
    int later = send_request(REQUEST);
    struct channel_job job = take();
    write_response(&job);
    channel_job_end(&job, CHANNEL_COMPLETE);
    assert_answer(later, "200", "hello");
}

int main(void)
{
    log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT, discard_log);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_dead_worker_costs_only_its_unfinished_requests, stop),
        cmocka_unit_test_teardown(a_response_cut_short_has_no_end, stop),
        cmocka_unit_test_teardown(a_worker_cannot_split_a_response, stop),
        cmocka_unit_test_teardown(a_position_outside_the_slot_fails_the_request, stop),
        cmocka_unit_test_teardown(spoiled_output_still_gets_a_wellformed_answer, stop),
        cmocka_unit_test_teardown(slots_run_out_politely_and_give_their_pages_back, stop),
        cmocka_unit_test_teardown(loops_share_connections_evenly, stop),
        cmocka_unit_test_teardown(a_boot_error_reaches_queued_and_later_requests, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
