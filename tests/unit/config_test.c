#include "base/memory.h"
#include "config/address.h"
#include "config/check.h"
#include "config/cpus.h"
#include "config/load.h"
#include "config/value.h"

#include <errno.h>
#include <setjmp.h>
#include <sys/param.h>
#include <unistd.h>

#include <cmocka.h>

static struct config config;
static struct config_report report;

static int load_arguments(char *const *arguments)
{
    config_free(&config);
    config_report_free(&report);
    return config_load(&config, arguments, &report);
}

#define LOAD(...) load_arguments((char *[]){__VA_ARGS__ __VA_OPT__(, ) NULL})

static int forget_environment(void **state)
{
    (void)state;
    return clearenv() || chdir("/usr");
}

#define TEST(function) cmocka_unit_test_setup(function, forget_environment)

static void assert_one_fault(const char *part)
{
    assert_int_equal(report.faults.count, 1);
    if (!strstr(report.faults.items[0], part))
        fail_msg("\"%s\" lacks \"%s\"", report.faults.items[0], part);
}

static void rows_are_distinct_and_their_presets_valid(void **state)
{
    (void)state;
    assert_int_equal(LOAD(), 0);
    for (size_t row = 0; row < settings_count; row++) {
        const struct setting *setting = &settings[row];
        assert_true(setting->variable || setting->is_private);
        if (setting->preset)
            assert_int_equal(value_parse(setting, setting->preset, &config), 0);
        for (const struct setting *other = settings; other < setting; other++) {
            assert_int_not_equal(other->offset, setting->offset);
            assert_string_not_equal(other->flag, setting->flag);
            if (other->variable && setting->variable)
                assert_string_not_equal(other->variable, setting->variable);
        }
    }
}

static void defaults_follow_the_cpus_and_the_pool(void **state)
{
    (void)state;
    uint64_t cpus = cpus_count().usable;
    LOAD();
    assert_int_equal(config.workers_min, 2 * cpus);
    assert_int_equal(config.workers_max, 2 * cpus);
    assert_int_equal(config.gateway_threads, MIN(MAX(cpus / 2, 1), SETTINGS_MAX_GATEWAY_THREADS));
    assert_true(config.max_body_size == CONFIG_UNSET && config.worker.max_memory_mib == CONFIG_UNSET);

    LOAD("--workers", "0:0");
    assert_int_equal(config.workers_min, MAX(cpus / 4, 1));
    assert_int_equal(config.workers_max, 2 * cpus);
    LOAD("--workers", "2", "--queue-capacity", "0", "--response-buffer-bytes", "0");
    assert_int_equal(config.queue_capacity, 1024);
    assert_int_equal(config.response_buffer_bytes, 1 << 20);
    LOAD("--workers", "2:20");
    assert_int_equal(config.queue_capacity, 20 * 128);
}

static void values_are_read_as_people_type_them(void **state)
{
    (void)state;
    setenv("WORKER_MODE_ENABLED", " YES\r", 1);
    setenv("PHP_WORKERS", "2 : 8\r\n", 1);
    setenv("LOG_LEVEL", "\tWarn ", 1);
    setenv("MAX_BODY_SIZE", "8 mb", 1);
    setenv("MAX_HEADER_BYTES", "16KiB", 1);
    setenv("MAX_CONNECTIONS", "  ", 1);
    setenv("WORKER_MAX_REQUESTS", "010", 1);
    setenv("WORKER_KEEP", "Timezone, locale ,,date.timezone,", 1);
    setenv("DOCUMENT_ROOT", "./app//public/\r", 1);
    setenv("ENTRY_FILE", "../Worker.php ", 1);
    LOAD();
    assert_int_equal(report.faults.count, 0);
    assert_true(config.worker_mode);
    assert_true(config.workers_min == 2 && config.workers_max == 8);
    assert_int_equal(config.log_level, LOG_LEVEL_WARN);
    assert_int_equal(config.max_body_size, 8 << 20);
    assert_int_equal(config.max_header_bytes, 16 << 10);
    assert_int_equal(config.max_connections, 10000);
    assert_int_equal(config.worker.max_requests, 10);
    assert_string_equal(config.worker.keep, "timezone,locale,date.timezone");
    assert_string_equal(config.entry_file, "/usr/app/public/../Worker.php");
}

static int log_level_of(const char *text)
{
    setenv("LOG_LEVEL", text, 1);
    LOAD();
    assert_int_equal(report.faults.count, 0);
    return (int)config.log_level;
}

static void a_log_level_meant_for_laravel_is_taken(void **state)
{
    (void)state;
    assert_int_equal(log_level_of("notice"), LOG_LEVEL_WARN);
    assert_int_equal(log_level_of("Warning"), LOG_LEVEL_WARN);
    assert_int_equal(log_level_of("critical"), LOG_LEVEL_ERROR);
    assert_int_equal(log_level_of("alert"), LOG_LEVEL_ERROR);
    assert_int_equal(log_level_of("emergency"), LOG_LEVEL_ERROR);
}

static void a_bad_value_is_named_with_what_is_allowed(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"PHP_WORKERS", "8:2", "MIN no larger than MAX"},
        {"PHP_WORKERS", "2:", "MIN:MAX"},
        {"PHP_WORKERS", ":2", "MIN:MAX"},
        {"PHP_WORKERS", "1025", "up to 1024"},
        {"MAX_CONNECTIONS", "-1", "from 1 to"},
        {"MAX_CONNECTIONS", "0", "from 1 to"},
        {"MAX_CONNECTIONS", "1K", "a whole number"},
        {"DRAIN_TIMEOUT_SECONDS", "1.5", "a whole number"},
        {"DRAIN_TIMEOUT_SECONDS", "18446744073709551617", "to 86400"},
        {"MAX_BODY_SIZE", "17179869185G", "to 1024G"},
        {"MAX_BODY_SIZE", "1X", "K, M or G"},
        {"MAX_HEADER_BYTES", "65K", "from 1K to 64K"},
        {"SUPERGLOBALS_ENABLED", "maybe", "true or false"},
        {"ACCESS_LOG", "some", "off, error or all"},
        {"LISTEN_ADDR", "127.0.0.1:65536", "HOST:PORT"},
        {"INTERNAL_ALLOW_IPS", "10.0.0.0/33", "CIDR"},
        {"INTERNAL_ALLOW_IPS", ",", "CIDR"},
        {"WORKER_KEEP", "a;b", "commas"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        setenv(cases[i][0], cases[i][1], 1);
        assert_int_equal(LOAD(), 0);
        char *start = memory_format("%s is \"%s\", but must be ", cases[i][0], cases[i][1]);
        assert_one_fault(start);
        assert_one_fault(cases[i][2]);
        free(start);
        unsetenv(cases[i][0]);
    }
    LOAD("--log-level", "\x1b[2J");
    assert_one_fault("--log-level is \"\ufffd[2J\"");
}

static void flags_override_the_environment(void **state)
{
    (void)state;
    setenv("PHP_WORKERS", "bad", 1);
    setenv("YOKE_WATCH", "on", 1);
    setenv("USER", "ada", 1);
    LOAD("--workers=5", "--workers", "3", "--watch=false", "--superglobals", "off", "--worker-mode");
    assert_int_equal(report.faults.count, 0);
    assert_int_equal(config.workers_max, 3);
    assert_true(!config.watch && !config.worker.superglobals_enabled && config.worker_mode);
    assert_null(config.user);
}

static void a_script_implies_the_mode_and_the_root(void **state)
{
    (void)state;
    setenv("ENTRY_FILE", "other.php", 1);
    LOAD("--watch", "bin/worker.php");
    assert_true(config.worker_mode && config.watch && config.entry_only);
    assert_string_equal(config.entry_file, "/usr/bin/worker.php");
    assert_string_equal(config.document_root, "/usr/bin");

    LOAD("worker.php", "--root", "lib");
    assert_false(config.entry_only);
    assert_string_equal(config.entry_file, "/usr/worker.php");
    assert_string_equal(config.document_root, "/usr/lib");
}

static void a_senseless_command_line_is_refused(void **state)
{
    (void)state;
    assert_int_equal(LOAD("--worker", "4"), -EINVAL);
    assert_one_fault("\"--worker\" is not an option");
    assert_int_equal(LOAD("--listen"), -EINVAL);
    assert_int_equal(LOAD("--root", "--watch"), -EINVAL);
    assert_one_fault("\"--root\" needs a value");
    assert_int_equal(LOAD("a.php", "b.php"), -EINVAL);
    assert_int_equal(LOAD("a.php", "--entry", "b.php"), -EINVAL);
    assert_int_equal(LOAD("-"), -EINVAL);
}

static void ini_values_are_quoted_as_by_php(void **state)
{
    (void)state;
    LOAD("-d", "a", "-db=E_ALL & ~E_NOTICE", "-d", "c=/x;y", "-d", "d=", "-d", "e='f g'");
    assert_string_equal(config.php_defines, "a=1\nb=E_ALL & ~E_NOTICE\nc=\"/x;y\"\nd=\ne='f g'\n");
    LOAD("-d", "tags=a=href", "-d", "path=2;/x");
    assert_string_equal(config.php_defines, "tags=\"a=href\"\npath=\"2;/x\"\n");
    LOAD("-d", "a=1\nb=2");
    assert_one_fault("on one line");
}

static void a_missing_guard_is_a_fault_and_the_rest_is_advice(void **state)
{
    (void)state;
    setenv("WORKER_FILE", "worker.php", 1);
    setenv("RATE_LIMIT", "0", 1);
    setenv("TLS_CERT", "", 1);
    setenv("PHP_DENY_PATHS", "/uploads/**", 1);
    setenv("ERROR_PAGES_DIR", "errors", 1);
    LOAD();
    config_check_serving(&config, &report);
    assert_true(config.worker_mode);
    assert_string_equal(config.entry_file, "/var/www/html/public/worker.php");
    assert_one_fault("PHP_DENY_PATHS is set");
    assert_int_equal(report.advice.count, 2);
    assert_string_equal(report.advice.items[1], "ERROR_PAGES_DIR is ignored: Yoke has no error pages");
}

static void addresses_round_trip(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {":8080", "0.0.0.0:8080"},
        {"8080", "0.0.0.0:8080"},
        {"127.0.0.1:0", "127.0.0.1:0"},
        {"[0:0::1]:80", "[::1]:80"},
        {"UNIX:/run/a:b", "unix:/run/a:b"},
        {"::1:80", NULL},
        {"[::1]", NULL},
        {"127.0.0.1", NULL},
        {"127.1:80", NULL},
        {"http://127.0.0.1:80", NULL},
        {"unix:", NULL},
        {":", NULL},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct address address;
        char text[ADDRESS_TEXT_BYTES];
        assert_int_equal(address_parse(&address, cases[i][0], ADDRESS_PUBLIC_HOST), cases[i][1] ? 0 : -EINVAL);
        if (cases[i][1])
            assert_string_equal(address_format(&address, text), cases[i][1]);
    }
}

static int is_listed(const char *list, const char *text)
{
    struct address address;
    assert_int_equal(address_parse(&address, text, ADDRESS_PUBLIC_HOST), 0);
    return address_list_contains(list, &address);
}

static void networks_match_to_the_bit(void **state)
{
    (void)state;
    assert_int_equal(is_listed("172.16.0.0/12", "172.31.255.255:1"), 1);
    assert_int_equal(is_listed("172.16.0.0/12", "172.32.0.0:1"), 0);
    assert_int_equal(is_listed("::1,10.0.0.1", "10.0.0.1:1"), 1);
    assert_int_equal(is_listed("::1,10.0.0.1", "10.0.0.0:1"), 0);
    assert_int_equal(is_listed("10.0.0.0/8", "[::ffff:10.1.2.3]:1"), 1);
    assert_int_equal(is_listed("fc00::/7", "[fdff::1]:1"), 1);
    assert_int_equal(is_listed("fc00::/7", "[fe00::1]:1"), 0);
    assert_int_equal(is_listed("0.0.0.0/0", "[::1]:1"), 0);
    assert_int_equal(is_listed("::/0", "10.0.0.1:1"), 0);
    assert_int_equal(is_listed("10.0.0.1,10.0.0.0/", "10.0.0.1:1"), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(rows_are_distinct_and_their_presets_valid),
        TEST(defaults_follow_the_cpus_and_the_pool),
        TEST(values_are_read_as_people_type_them),
        TEST(a_log_level_meant_for_laravel_is_taken),
        TEST(a_bad_value_is_named_with_what_is_allowed),
        TEST(flags_override_the_environment),
        TEST(a_script_implies_the_mode_and_the_root),
        TEST(a_senseless_command_line_is_refused),
        TEST(ini_values_are_quoted_as_by_php),
        TEST(a_missing_guard_is_a_fault_and_the_rest_is_advice),
        TEST(addresses_round_trip),
        TEST(networks_match_to_the_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
