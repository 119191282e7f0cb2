#include "base/clock.h"
#include "base/log.h"
#include "gateway/shedding.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static char logged[LOG_LINE_MAX];
static struct shedding shedding;
static struct gateway_stats stats;

static void keep_line(struct span line)
{
    snprintf(logged, sizeof(logged), "%.*s", (int)line.length, line.data);
}

/* Returns the line that the scan logged, or "". */
static const char *scan(uint64_t second, enum stats_refusal reason, uint64_t refusals)
{
    logged[0] = '\0';
    counter_add(&stats.refused[reason], refusals);
    shedding_scan(&shedding, &stats, (struct shedding_queue){3, 8, 500}, second * NS_PER_SECOND);
    return logged;
}

static void an_episode_has_a_line_at_each_end_and_one_a_minute(void **state)
{
    (void)state;
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_TEXT, keep_line);
    assert_string_equal(scan(1, STATS_SHUTTING_DOWN, 1), "");
    assert_string_equal(scan(2, STATS_POOL_UNAVAILABLE, 1), "");

    assert_non_null(strstr(scan(10, STATS_QUEUE_FULL, 2), "has started shedding"));
    assert_non_null(strstr(logged, " refused=2 refused_queue_full=2 refused_wait_timeout=0 queue_depth=3 "
                                   "admission_slots_available=5 queue_capacity=8 wait_budget_us=500"));
    assert_string_equal(scan(69, STATS_WAIT_TIMEOUT, 4), "");
    assert_string_equal(scan(70, STATS_WAIT_TIMEOUT, 0), "");
    assert_non_null(strstr(scan(71, STATS_WAIT_TIMEOUT, 1), "is still shedding"));
    assert_non_null(strstr(logged, " episode_refused=7 episode_refused_queue_full=2 episode_refused_wait_timeout=5"));
    assert_string_equal(scan(72, STATS_QUEUE_FULL, 1), "");

    assert_string_equal(scan(131, STATS_QUEUE_FULL, 0), "");
    assert_non_null(strstr(scan(132, STATS_QUEUE_FULL, 0), "has stopped shedding"));
    assert_non_null(strstr(logged, " episode_refused=8 "));
    assert_non_null(strstr(logged, " duration_ms=62000 "));
    assert_string_equal(scan(500, STATS_QUEUE_FULL, 0), "");
    assert_non_null(strstr(scan(501, STATS_WAIT_TIMEOUT, 1), " refused=1 "));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_episode_has_a_line_at_each_end_and_one_a_minute)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
