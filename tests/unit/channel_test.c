/* The channel's promises, with both of its sides in one program. YOKE_TEST_SEED chooses other random runs. */
#include "channel/back.h"
#include "channel/front.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define LOOPS 2
#define SLOTS 64
#define SEATS 70
#define CAPACITY 48
#define TAKERS 3
#define MAX_REQUESTS 200000
/* Only a lost wake-up makes anyone wait this long. */
#define PATIENCE_MS 20000

static struct channel_front front;
static unsigned seed = 1;

/* Shared with forked takers. */
static struct ledger {
    _Atomic uint8_t runs[LOOPS][MAX_REQUESTS];
    _Atomic bool has_fault;
} * ledger;

static int set_up(void **state)
{
    (void)state;
    ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return channel_front_create(&front, (struct channel_geometry){LOOPS, SLOTS, SEATS, CAPACITY});
}

static int tear_down(void **state)
{
    (void)state;
    channel_front_destroy(&front);
    return munmap(ledger, sizeof(*ledger));
}

/* cmocka's assertions work on the main thread only. */
#define REQUIRE(condition)                                                     \
    do {                                                                       \
        if (!(condition)) {                                                    \
            print_error("line %d, seed %u: %s\n", __LINE__, seed, #condition); \
            ledger->has_fault = true;                                          \
            abort();                                                           \
        }                                                                      \
    } while (0)

static void start_queue_at(uint64_t position)
{
    front.tail = front.swept = position;
    front.channel.queue->tail = position;
    front.channel.queue->head = position;
}

/* A request carries its number where the gateway would put the time. */
static void open_request(struct channel_exchange *exchange, uint32_t slot, uint64_t number, uint64_t body_length)
{
    struct wire_request request = {.facts = {.queued_ns = number, .body_length = body_length}};
    for (int i = 0; i < WIRE_TEXT_COUNT; i++)
        request.texts[i] = SPAN("text");
    REQUIRE(channel_exchange_open(exchange, &front, slot, &request, NULL, 0) == 0);
}

static int submit(struct channel_exchange *exchange, uint32_t slot, uint64_t number)
{
    open_request(exchange, slot, number, 0);
    return channel_exchange_submit(exchange);
}

static uint64_t number_of(const struct channel_job *job)
{
    struct wire_request request;
    wire_request_decode(job->area, &request);
    return request.facts.queued_ns;
}

static struct channel_back back_on(uint32_t seat)
{
    struct channel_back back;
    channel_back_init(&back, &front.channel, seat);
    return back;
}

static void assert_takes(struct channel_back *back, uint64_t number)
{
    struct channel_job job;
    assert_true(channel_back_take(back, false, &job));
    assert_int_equal(number_of(&job), number);
    channel_job_end(&job, CHANNEL_COMPLETE);
}

static bool has_rung(int bell)
{
    eventfd_t rings;
    return eventfd_read(bell, &rings) == 0;
}

static void wait_for_bell(int bell)
{
    REQUIRE(poll(&(struct pollfd){.fd = bell, .events = POLLIN}, 1, PATIENCE_MS) == 1);
    has_rung(bell);
}

static void test_requests_leave_in_order_across_each_wrap(void **state)
{
    (void)state;
    const uint64_t wraps[] = {UINT64_C(1) << 32, UINT64_C(1) << 62, UINT64_C(1) << 63, 0};
    struct channel_back back = back_on(0);
    struct channel_exchange exchanges[CAPACITY + 1];
    for (size_t wrap = 0; wrap < ARRAY_LENGTH(wraps); wrap++) {
        start_queue_at(wraps[wrap] - CAPACITY / 2);
        for (uint32_t i = 0; i < CAPACITY; i++)
            assert_int_equal(submit(&exchanges[i], i, i), 0);
        assert_int_equal(submit(&exchanges[CAPACITY], CAPACITY, CAPACITY), -ENOSPC);
        for (uint32_t i = 0; i < CAPACITY; i += 3)
            assert_true(channel_exchange_withdraw(&exchanges[i]));
        assert_int_equal(channel_front_depth(&front), CAPACITY - CAPACITY / 3);
        for (uint32_t i = 0; i < CAPACITY; i++) {
            if (i % 3 != 0)
                assert_takes(&back, i);
        }
        assert_int_equal(channel_front_depth(&front), 0);
        assert_false(channel_back_take(&back, false, &(struct channel_job){0}));
    }
}

static void test_a_taken_request_names_its_taker_and_cannot_be_withdrawn(void **state)
{
    (void)state;
    struct channel_exchange exchange;
    struct channel_back back = back_on(SEATS - 1);
    assert_int_equal(submit(&exchange, 5, 1), 0);
    assert_int_equal(channel_exchange_seat(&exchange), -1);
    assert_takes(&back, 1);
    assert_int_equal(channel_exchange_seat(&exchange), SEATS - 1);
    assert_false(channel_exchange_withdraw(&exchange));
}

static void test_a_slot_reused_after_a_withdrawal_waits_its_new_turn(void **state)
{
    (void)state;
    struct channel_exchange reused, other;
    struct channel_back back = back_on(0);
    assert_int_equal(submit(&reused, 0, 1), 0);
    assert_int_equal(submit(&other, 1, 2), 0);
    assert_true(channel_exchange_withdraw(&reused));
    assert_int_equal(submit(&reused, 0, 3), 0);
    assert_takes(&back, 2);
    assert_takes(&back, 3);
    assert_false(channel_back_take(&back, false, &(struct channel_job){0}));
}

static void test_withdrawals_free_the_queue_with_no_worker_looking(void **state)
{
    (void)state;
    struct channel_exchange exchange;
    for (uint64_t i = 0; i < 3 * front.channel.ring_mask; i++) {
        assert_int_equal(submit(&exchange, 0, i), 0);
        assert_true(channel_exchange_withdraw(&exchange));
    }
    assert_int_equal(channel_front_depth(&front), 0);
}

static void test_withdrawals_behind_a_waiting_request_never_overwrite_it(void **state)
{
    (void)state;
    struct channel_exchange first, exchange;
    assert_int_equal(submit(&first, 1, 7), 0);
    for (uint64_t i = 0; i < 2 * front.channel.ring_mask && submit(&exchange, 0, 8) == 0; i++)
        assert_true(channel_exchange_withdraw(&exchange));
    assert_int_equal(channel_front_depth(&front), 1);
    struct channel_back back = back_on(0);
    assert_takes(&back, 7);
    assert_int_equal(submit(&exchange, 0, 9), 0);
    assert_takes(&back, 9);
}

static void test_a_death_between_the_claim_and_the_head_blocks_nobody(void **state)
{
    (void)state;
    struct channel_exchange lost, next;
    assert_int_equal(submit(&lost, 0, 1), 0);
    assert_int_equal(submit(&next, 1, 2), 0);
    front.channel.slots[0].claim = channel_claim_taken(9);
    struct channel_back back = back_on(0);
    assert_takes(&back, 2);
    assert_int_equal(channel_exchange_seat(&lost), 9);
    assert_int_equal(channel_front_depth(&front), 0);
}

static void test_one_request_wakes_one_worker_and_a_free_one_first(void **state)
{
    (void)state;
    struct channel_back busy = back_on(0), idle = back_on(SEATS - 1);
    assert_true(channel_back_sleep(&busy, true));
    assert_true(channel_back_sleep(&idle, false));
    assert_int_equal(channel_front_available_workers(&front), 2);

    struct channel_exchange first, second;
    assert_int_equal(submit(&first, 0, 1), 0);
    channel_front_wake(&front, 1);
    assert_true(has_rung(front.seat_bells[SEATS - 1]));
    assert_false(has_rung(front.seat_bells[0]));
    assert_false(channel_back_take(&busy, true, &(struct channel_job){0}));

    assert_int_equal(submit(&second, 1, 2), 0);
    channel_front_wake(&front, 1);
    assert_true(has_rung(front.seat_bells[0]));
    assert_true(channel_back_take(&busy, true, &(struct channel_job){0}));
}

static void test_neither_side_sleeps_on_work_that_came_just_before(void **state)
{
    (void)state;
    struct channel_back back = back_on(0);
    struct channel_exchange exchange;
    assert_int_equal(submit(&exchange, 0, 1), 0);
    assert_false(channel_back_sleep(&back, false));
    channel_back_wake(&back);
    assert_takes(&back, 1);
    assert_false(channel_loop_sleep(&front, 0, SLOTS, CHANNEL_ASLEEP));
}

static void test_nothing_is_left_to_a_dead_worker_once_its_seat_is_reset(void **state)
{
    (void)state;
    struct channel_back dead = back_on(1), busy = back_on(2);
    struct channel_exchange exchange;
    assert_true(channel_back_sleep(&dead, false));
    assert_int_equal(submit(&exchange, 0, 1), 0);
    channel_front_reset_seat(&front, 1, 0);
    assert_int_equal(channel_front_available_workers(&front), 0);
    assert_true(channel_back_take(&busy, true, &(struct channel_job){0}));
}

static uint64_t random_word(unsigned *random)
{
    uint64_t word = (uint64_t)rand_r(random) << 33 ^ (uint64_t)rand_r(random) << 11 ^ (uint64_t)rand_r(random);
    word >>= rand_r(random) % 64;
    return rand_r(random) % 4 == 0 ? -word : word;
}

static void test_nonsense_in_a_slot_never_leads_outside_it(void **state)
{
    (void)state;
    unsigned random = seed;
    struct channel_slot *slot = &front.channel.slots[3];
    const char *area = channel_area(&front.channel, 3);
    int accepted = 0, refused = 0;
    for (int i = 0; i < 100000; i++) {
        struct channel_exchange exchange;
        open_request(&exchange, 3, 0, random_word(&random));
        exchange.consumed = random_word(&random) % 1000;
        slot->claim = random_word(&random);
        slot->written = random_word(&random);
        slot->base = random_word(&random);
        slot->body_read = random_word(&random);
        assert_in_range(channel_exchange_seat(&exchange) + 1, 0, SEATS);

        char *window = NULL;
        size_t wanted = channel_exchange_body_wanted(&exchange, &window);
        assert_true(wanted == 0 || (window > area && wanted <= CHANNEL_REQUEST_BYTES - (size_t)(window - area)));

        struct channel_output output;
        if (channel_exchange_peek(&exchange, &output) == -EPROTO) {
            refused++;
            continue;
        }
        accepted++;
        assert_in_range(output.bytes.data - area, exchange.output_offset, CHANNEL_SLOT_BYTES);
        assert_true(output.bytes.length <= CHANNEL_SLOT_BYTES - (size_t)(output.bytes.data - area));
        assert_in_range(output.ending, CHANNEL_OPEN, CHANNEL_CUT_SHORT);
    }
    assert_true(accepted > 100 && refused > 100);
}

static void test_nonsense_in_the_queue_is_repaired(void **state)
{
    (void)state;
    struct channel_exchange exchange;
    assert_int_equal(submit(&exchange, 0, 1), 0);
    front.channel.queue->head = UINT64_C(1) << 40;
    front.channel.queue->seat_sets[1].sleeping = UINT64_MAX;
    assert_int_equal(channel_front_depth(&front), 1);
    channel_front_wake(&front, 64);
    struct channel_back back = back_on(0);
    assert_takes(&back, 1);
}

static void test_nonsense_in_a_head_never_leads_outside_it(void **state)
{
    (void)state;
    unsigned random = seed;
    int accepted = 0, refused = 0;
    for (int i = 0; i < 100000; i++) {
        char encoded[128] = {0};
        struct wire_head_writer writer = {.out = encoded, .room = sizeof(encoded)};
        wire_head_begin(&writer, 200, SPAN("Fine"));
        wire_head_add(&writer, (struct field){SPAN("name"), SPAN("value")});
        wire_head_add(&writer, (struct field){SPAN("other"), SPAN("")});
        const char *end = encoded + writer.length;
        encoded[(size_t)rand_r(&random) % writer.length] = (char)rand_r(&random);

        struct wire_head head;
        int result = wire_head_decode((struct span){encoded, writer.length}, &head);
        if (result > 0) {
            assert_in_range(head.status, 100, 999);
            assert_true(head.reason.length <= (size_t)(end - head.reason.data));
        }
        for (struct field field; result > 0 && (result = wire_fields_next(&head.fields, &field)) > 0;) {
            assert_true(field.name.data <= end && field.name.length <= (size_t)(end - field.name.data));
            assert_true(field.value.data <= end && field.value.length <= (size_t)(end - field.value.data));
        }
        *(result == 0 ? &accepted : &refused) += 1;
    }
    assert_true(accepted > 100 && refused > 100);
}

static void test_an_activity_without_an_end_gets_one(void **state)
{
    (void)state;
    struct channel_activity *shared = &front.channel.seats[0].vitals.running, copy;
    assert_false(channel_activity_read(shared, &copy));
    memset(shared, 'x', sizeof(*shared));
    assert_true(channel_activity_read(shared, &copy));
    assert_int_equal(strlen(copy.id), sizeof(copy.id) - 1);
    assert_int_equal(strlen(copy.line), sizeof(copy.line) - 1);
}

static void test_the_memory_cannot_be_shrunk(void **state)
{
    (void)state;
    assert_int_equal(ftruncate(front.memory, 0), -1);
    assert_int_equal(errno, EPERM);
}

/* From here on, loops and takers run at the same time. A response is its request's body, and nobody polls. */

static char byte_at(uint64_t number, uint64_t position)
{
    return (char)(number * 31 + position % 251);
}

static void echo(struct channel_job *job, int bell)
{
    while (job->body_read < job->body_length) {
        char *out;
        size_t room = channel_job_room(job, &out);
        int64_t length = room > 0 ? channel_job_read(job, out, room) : 0;
        if (length > 0) {
            job->filled += (uint64_t)length;
            continue;
        }
        channel_job_publish(job);
        if (length == -EAGAIN || !channel_job_is_drained(job)) {
            channel_back_flush(job->back);
            wait_for_bell(bell);
        }
    }
}

static void *run_taker(void *argument)
{
    struct channel_back back = back_on((uint32_t)(uintptr_t)argument);
    int bell = front.seat_bells[back.seat_index];
    while (back.seat->orders == 0) {
        struct channel_job job;
        if (channel_back_take(&back, false, &job)) {
            ledger->runs[job.slot_index / SLOTS][number_of(&job)]++;
            echo(&job, bell);
            channel_job_end(&job, CHANNEL_COMPLETE);
            continue;
        }
        channel_back_flush(&back);
        if (channel_back_sleep(&back, false) && back.seat->orders == 0)
            wait_for_bell(bell);
        channel_back_wake(&back);
    }
    channel_back_close(&back);
    return NULL;
}

enum fate {
    FATE_UNKNOWN,
    FATE_ANSWERED,
    FATE_WITHDRAWN,
    FATE_LOST,
    FATE_COUNT,
};

struct loop {
    uint32_t index;
    unsigned random;
    uint64_t wanted;
    uint64_t begun;
    uint64_t ended;
    struct flight {
        struct channel_exchange exchange;
        bool is_open;
        uint64_t number;
    } flights[CAPACITY / LOOPS];
    uint8_t fates[MAX_REQUESTS];
    uint64_t totals[FATE_COUNT];
};

static void settle(struct loop *loop, struct flight *flight, enum fate fate)
{
    flight->is_open = false;
    loop->fates[flight->number] = fate;
    loop->totals[fate]++;
    loop->ended++;
}

static void feed_body(struct flight *flight)
{
    char *window = NULL;
    size_t wanted = channel_exchange_body_wanted(&flight->exchange, &window);
    for (size_t i = 0; i < wanted; i++)
        window[i] = byte_at(flight->number, flight->exchange.body_filled + i);
    if (wanted > 0)
        channel_exchange_body_written(&flight->exchange, wanted);
}

static void begin_flight(struct loop *loop, uint32_t index)
{
    struct flight *flight = &loop->flights[index];
    uint64_t longest = rand_r(&loop->random) % 1000 == 0 ? 3 * CHANNEL_SLOT_BYTES : 64;
    flight->is_open = true;
    flight->number = loop->begun++;
    open_request(&flight->exchange, loop->index * SLOTS + index, flight->number,
                 (uint64_t)rand_r(&loop->random) % longest);
    feed_body(flight);
    /* Each taker may have a request that it has claimed, but not yet moved the head past. */
    while (channel_exchange_submit(&flight->exchange) == -ENOSPC)
        sched_yield();
    channel_front_wake(&front, 1);

    struct flight *other = &loop->flights[(size_t)rand_r(&loop->random) % ARRAY_LENGTH(loop->flights)];
    if (rand_r(&loop->random) % 4 == 0 && other->is_open && channel_exchange_withdraw(&other->exchange))
        settle(loop, other, FATE_WITHDRAWN);
}

static void read_flight(struct loop *loop, struct flight *flight)
{
    struct channel_exchange *exchange = &flight->exchange;
    struct channel_output output;
    feed_body(flight);
    REQUIRE(channel_exchange_peek(exchange, &output) == 0);
    for (size_t i = 0; i < output.bytes.length; i++)
        REQUIRE(output.bytes.data[i] == byte_at(flight->number, exchange->consumed + i));
    channel_exchange_consume(exchange, output.bytes.length);
    if (output.ending != CHANNEL_OPEN) {
        REQUIRE(output.ending == CHANNEL_COMPLETE && exchange->consumed == exchange->body_length);
        settle(loop, flight, FATE_ANSWERED);
    }
}

static void turn_loop(struct loop *loop)
{
    for (uint32_t i = 0; i < ARRAY_LENGTH(loop->flights) && loop->begun < loop->wanted; i++) {
        if (!loop->flights[i].is_open)
            begin_flight(loop, i);
    }
    enum channel_sleep depth = rand_r(&loop->random) % 2 ? CHANNEL_ASLEEP : CHANNEL_NAPPING;
    if (loop->begun > loop->ended && channel_loop_sleep(&front, loop->index, SLOTS, depth)) {
        wait_for_bell(front.channel.loop_bells[loop->index]);
        channel_loop_wake(&front, loop->index);
    }
    for (uint64_t news = channel_loop_take_news(&front, loop->index, 0); news != 0; news &= news - 1) {
        struct flight *flight = &loop->flights[__builtin_ctzll(news)];
        if (flight->is_open)
            read_flight(loop, flight);
    }
}

static void *run_loop(void *argument)
{
    struct loop *loop = argument;
    while (loop->ended < loop->wanted)
        turn_loop(loop);
    return NULL;
}

static void assert_each_request_met_one_fate(const struct loop *loop)
{
    for (uint64_t number = 0; number < loop->begun; number++) {
        uint8_t fate = loop->fates[number];
        assert_int_not_equal(fate, FATE_UNKNOWN);
        assert_in_range(ledger->runs[loop->index][number], fate == FATE_ANSWERED, fate != FATE_WITHDRAWN);
    }
    assert_true(loop->totals[FATE_ANSWERED] > 0 && loop->totals[FATE_WITHDRAWN] > 0);
    assert_int_equal(channel_front_depth(&front), 0);
    assert_false(ledger->has_fault);
}

static void test_threads_run_each_request_once_unless_it_is_withdrawn(void **state)
{
    (void)state;
    static struct loop loops[LOOPS];
    pthread_t takers[TAKERS], loop_threads[LOOPS];
    start_queue_at(UINT64_MAX - 10000);
    for (uintptr_t i = 0; i < TAKERS; i++)
        assert_int_equal(pthread_create(&takers[i], NULL, run_taker, (void *)(i * 33)), 0);
    for (uint32_t i = 0; i < LOOPS; i++) {
        loops[i] = (struct loop){.index = i, .random = seed + i, .wanted = 30000};
        assert_int_equal(pthread_create(&loop_threads[i], NULL, run_loop, &loops[i]), 0);
    }
    for (uint32_t i = 0; i < LOOPS; i++)
        pthread_join(loop_threads[i], NULL);
    for (uint32_t i = 0; i < TAKERS; i++) {
        channel_front_order(&front, i * 33, CHANNEL_ORDER_LEAVE);
        pthread_join(takers[i], NULL);
    }
    for (uint32_t i = 0; i < LOOPS; i++)
        assert_each_request_met_one_fate(&loops[i]);
}

static pid_t fork_taker(uintptr_t seat)
{
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_taker((void *)seat);
        _exit(0);
    }
    return pid;
}

/* What the supervisor and the gateway do between them. */
static void kill_and_reclaim(struct loop *loop, uint32_t seat, pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    channel_front_reset_seat(&front, seat, 0);
    for (size_t i = 0; i < ARRAY_LENGTH(loop->flights); i++) {
        struct flight *flight = &loop->flights[i];
        if (!flight->is_open || channel_exchange_seat(&flight->exchange) != (int)seat)
            continue;
        read_flight(loop, flight);
        if (flight->is_open)
            settle(loop, flight, FATE_LOST);
    }
    channel_front_wake(&front, channel_front_depth(&front));
}

static void test_a_killed_taker_loses_only_the_request_it_held(void **state)
{
    (void)state;
    static struct loop loop;
    loop = (struct loop){.random = seed, .wanted = MAX_REQUESTS};
    pid_t takers[TAKERS];
    for (uint32_t seat = 0; seat < TAKERS; seat++)
        takers[seat] = fork_taker(seat);

    for (int kills = 0; kills < 300; kills++) {
        for (int turns = rand_r(&loop.random) % 8; turns >= 0; turns--)
            turn_loop(&loop);
        for (uint32_t i = 0; i < ARRAY_LENGTH(loop.flights); i++) {
            if (!loop.flights[i].is_open)
                begin_flight(&loop, i);
        }
        uint32_t seat = (uint32_t)rand_r(&loop.random) % TAKERS;
        uint64_t lost_before = loop.totals[FATE_LOST];
        kill_and_reclaim(&loop, seat, takers[seat]);
        assert_in_range(loop.totals[FATE_LOST] - lost_before, 0, 1);
        takers[seat] = fork_taker(seat);
    }
    loop.wanted = loop.begun;
    run_loop(&loop);
    for (uint32_t seat = 0; seat < TAKERS; seat++)
        kill_and_reclaim(&loop, seat, takers[seat]);
    assert_each_request_met_one_fate(&loop);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const char *chosen = getenv("YOKE_TEST_SEED");
    if (chosen != NULL)
        seed = (unsigned)strtoul(chosen, NULL, 10);
    const struct CMUnitTest tests[] = {
        TEST(test_requests_leave_in_order_across_each_wrap),
        TEST(test_a_taken_request_names_its_taker_and_cannot_be_withdrawn),
        TEST(test_a_slot_reused_after_a_withdrawal_waits_its_new_turn),
        TEST(test_withdrawals_free_the_queue_with_no_worker_looking),
        TEST(test_withdrawals_behind_a_waiting_request_never_overwrite_it),
        TEST(test_a_death_between_the_claim_and_the_head_blocks_nobody),
        TEST(test_one_request_wakes_one_worker_and_a_free_one_first),
        TEST(test_neither_side_sleeps_on_work_that_came_just_before),
        TEST(test_nothing_is_left_to_a_dead_worker_once_its_seat_is_reset),
        TEST(test_nonsense_in_a_slot_never_leads_outside_it),
        TEST(test_nonsense_in_the_queue_is_repaired),
        TEST(test_nonsense_in_a_head_never_leads_outside_it),
        TEST(test_an_activity_without_an_end_gets_one),
        TEST(test_the_memory_cannot_be_shrunk),
        TEST(test_a_killed_taker_loses_only_the_request_it_held),
        TEST(test_threads_run_each_request_once_unless_it_is_withdrawn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
