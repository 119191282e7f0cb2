#include "base/log.h"
#include "base/log_writer.h"
#include "base/memory.h"

#include <errno.h>
#include <jansson.h>
#include <pthread.h>
#include <setjmp.h>
#include <unistd.h>

#include <cmocka.h>

static char line[LOG_LINE_MAX + 1];

static void keep_line(struct span written)
{
    assert_in_range(written.length, 1, LOG_LINE_MAX);
    assert_ptr_equal(memchr(written.data, '\n', written.length), written.data + written.length - 1);
    memcpy(line, written.data, written.length);
    line[written.length] = '\0';
    errno = EIO;
}

static const char *after_timestamp(void)
{
    return strchr(line, 'Z') + 1;
}

/* jansson refuses bad UTF-8 and raw control characters. */
static json_t *parse_fields(void)
{
    json_t *record = json_loads(line, JSON_ALLOW_NUL, NULL);
    assert_non_null(record);
    json_t *fields = json_incref(json_object_get(record, "fields"));
    json_decref(record);
    return fields;
}

static void writes_json(void **state)
{
    (void)state;
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON, keep_line);
    errno = ENOENT;
    log_warn("a \"b\"", LOG_TEXT("path", "C:\\é\n"), LOG_NOTHING, LOG_NUMBER("least", INT64_MIN), LOG_NUMBER("n", 0));
    assert_int_equal(errno, ENOENT);
    assert_int_equal(after_timestamp() - line, strlen("{\"timestamp\":\"2000-01-01T00:00:00.000000Z"));
    assert_string_equal(after_timestamp(), "\",\"level\":\"WARN\",\"fields\":{\"message\":\"a \\\"b\\\"\","
                                           "\"path\":\"C:\\\\é\\n\",\"least\":-9223372036854775808,\"n\":0}}\n");
}

static void writes_text_that_cannot_drive_a_terminal(void **state)
{
    (void)state;
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_TEXT, keep_line);
    log_info("a\r\n\x1b[2J\x7f\xc2\x9b", LOG_TEXT("word", "/x"), LOG_TEXT("forged", "1 b=\"2\""), LOG_TEXT("none", ""));
    assert_string_equal(after_timestamp(),
                        " INFO  a\\r\\n\\u001b[2J\\u007f\\u009b word=/x forged=\"1 b=\\\"2\\\"\" none=\"\"\n");
}

static void a_lone_error_reads_as_a_sentence(void **state)
{
    (void)state;
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_TEXT, keep_line);
    log_error("Failed", LOG_TEXT("error", "no \"a\"\n"));
    assert_string_equal(after_timestamp(), " ERROR Failed: no \"a\"\\n\n");
}

static void obeys_the_threshold(void **state)
{
    (void)state;
    log_configure(LOG_LEVEL_WARN, LOG_FORMAT_TEXT, keep_line);
    log_error("shown");
    log_info("hidden");
    assert_string_equal(after_timestamp(), " ERROR shown\n");
    log_write(LOG_LEVEL_INFO, "access", NULL, 0);
    assert_string_equal(after_timestamp(), " INFO  access\n");
}

static void replaces_bad_utf8(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\xff", "\ufffd"},
        {"\xc0\xaf", "\ufffd\ufffd"},                     /* overlong */
        {"\xed\xa0\x80", "\ufffd\ufffd\ufffd"},           /* a surrogate */
        {"\xf4\x90\x80\x80", "\ufffd\ufffd\ufffd\ufffd"}, /* above U+10FFFF */
        {"x\xe2\x82", "x\ufffd\ufffd"},
        {"€\U0001f600\ufffd", "€\U0001f600\ufffd"},
    };
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON, keep_line);
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        log_info(cases[i][0]);
        json_t *fields = parse_fields();
        assert_string_equal(json_string_value(json_object_get(fields, "message")), cases[i][1]);
        json_decref(fields);
    }
}

static void stays_valid_whatever_the_bytes_and_lengths(void **state)
{
    (void)state;
    static char bytes[2 * LOG_LINE_MAX];
    unsigned seed = 1;
    for (int round = 0; round < 400; round++) {
        for (size_t i = 0; i < sizeof(bytes) - 1; i++)
            bytes[i] = (char)(1 + rand_r(&seed) % (round % 4 == 0 ? 31 : 255));
        struct log_field fields[12];
        for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
            size_t length = (size_t)rand_r(&seed) % (sizeof(bytes) >> rand_r(&seed) % 16);
            fields[i] = LOG_SPAN("text", ((struct span){bytes, length}));
        }
        log_configure(LOG_LEVEL_INFO, round % 3 ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT, keep_line);
        log_write(LOG_LEVEL_INFO, bytes + (size_t)rand_r(&seed) % sizeof(bytes), fields, ARRAY_LENGTH(fields));
        if (round % 3)
            json_decref(parse_fields());
    }
}

static void a_huge_message_leaves_room_for_the_fields(void **state)
{
    (void)state;
    char *message = memory_format("%100000s", "");
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON, keep_line);
    log_error(message, LOG_TEXT("php_file", "/app/a.php"), LOG_NUMBER("php_line", 7));
    free(message);
    assert_true(strlen(line) > LOG_LINE_MAX - 1024);
    assert_string_equal(strstr(line, "…"), "…(truncated)\",\"php_file\":\"/app/a.php\",\"php_line\":7}}\n");
}

#define PUSHERS 4
#define PUSHES 25000

static void push_to_stdout(struct span written)
{
    log_writer_push(STDOUT_FILENO, written);
}

static void *push_many(void *argument)
{
    for (int i = 0; i < PUSHES; i++)
        log_info("pushed", LOG_TEXT("padding", argument));
    return NULL;
}

struct tally {
    FILE *input;
    json_int_t lines;
    json_int_t dropped;
    json_int_t broken;
};

static void read_until_all_are_accounted_for(struct tally *tally)
{
    char text[1024];
    while (tally->lines + tally->dropped + tally->broken < PUSHERS * PUSHES &&
           fgets(text, sizeof(text), tally->input)) {
        json_t *record = json_loads(text, 0, NULL);
        const json_t *dropped = json_object_get(json_object_get(record, "fields"), "dropped");
        tally->broken += !record;
        tally->lines += record && !dropped;
        tally->dropped += json_integer_value(dropped);
        json_decref(record);
    }
}

static void a_stalled_reader_loses_whole_lines_and_is_told_how_many(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    fflush(stdout);
    int real_stdout = dup(STDOUT_FILENO);
    dup2(ends[1], STDOUT_FILENO);
    log_configure(LOG_LEVEL_INFO, LOG_FORMAT_JSON, push_to_stdout);
    int error = log_writer_start();

    pthread_t pushers[PUSHERS];
    for (size_t i = 0; i < PUSHERS; i++)
        pthread_create(&pushers[i], NULL, push_many, "0123456789012345678901234567890123456789");
    for (size_t i = 0; i < PUSHERS; i++)
        pthread_join(pushers[i], NULL);

    struct tally tally = {.input = fdopen(ends[0], "r")};
    alarm(60);
    read_until_all_are_accounted_for(&tally);
    log_writer_stop();
    dup2(real_stdout, STDOUT_FILENO);
    fclose(tally.input);

    assert_int_equal(error, 0);
    assert_int_equal(tally.broken, 0);
    assert_true(tally.lines > 0 && tally.dropped > 0);
    assert_int_equal(tally.lines + tally.dropped, PUSHERS * PUSHES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_json),
        cmocka_unit_test(writes_text_that_cannot_drive_a_terminal),
        cmocka_unit_test(a_lone_error_reads_as_a_sentence),
        cmocka_unit_test(obeys_the_threshold),
        cmocka_unit_test(replaces_bad_utf8),
        cmocka_unit_test(stays_valid_whatever_the_bytes_and_lengths),
        cmocka_unit_test(a_huge_message_leaves_room_for_the_fields),
        cmocka_unit_test(a_stalled_reader_loses_whole_lines_and_is_told_how_many),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
