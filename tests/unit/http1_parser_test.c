#include "http/http1_chunks.h"
#include "http/http1_head.h"
#include "http/syntax.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define LIMIT 65536
#define UNFINISHED 1
#define GET "GET / HTTP/1.1\r\nHost: a\r\n"

static struct http_request request;
static char input[2 * LIMIT];

static void assert_span(struct span actual, const char *expected)
{
    char *text = strndup(actual.data, actual.length);
    assert_string_equal(text, expected);
    free(text);
}

/* Gives the parser `step` more bytes each time. Returns the refusal, 0 or UNFINISHED. */
static unsigned parse_in_steps(struct span text, size_t step, size_t limit)
{
    struct http1_head_scan scan = {0};
    memcpy(input, text.data, text.length);
    for (size_t length = 0; length < text.length;) {
        length = length + step < text.length ? length + step : text.length;
        int result = http1_head_parse(&scan, input, length, limit, &request);
        if (result != -EAGAIN) {
            assert_int_equal(result < 0, request.refusal != 0);
            return request.refusal;
        }
    }
    return UNFINISHED;
}

static unsigned parse(const char *text)
{
    unsigned whole = parse_in_steps(span_of(text), LIMIT, LIMIT);
    assert_int_equal(parse_in_steps(span_of(text), 1, LIMIT), whole);
    return whole;
}

static void reads_a_request(void **state)
{
    (void)state;
    assert_int_equal(parse("POST /a?b HTTP/1.1\r\nhOsT: x:80\r\nContent-Length: 12\r\nA: \t b c \r\nEmpty:\r\n\r\n"),
                     0);
    assert_span(request.method, "POST");
    assert_span(request.target, "/a?b");
    assert_span(request.authority, "x:80");
    assert_true(request.has_body && request.wants_keep_alive);
    assert_int_equal(request.body_length, 12);
    assert_int_equal(request.field_count, 3);
    assert_span(request.fields[0].name, "hOsT");
    assert_span(request.fields[1].value, "b c");
    assert_span(request.fields[2].value, "");
}

static void splits_absolute_targets(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"http://x/a?b", "x", "/a?b"}, {"HTTPS://[::1]:8", "[::1]:8", "/"}, {"http://x?b", "x", "/?b"}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[128];
        snprintf(text, sizeof(text), "GET %s HTTP/1.1\r\nHost: other\r\n\r\n", cases[i][0]);
        assert_int_equal(parse(text), 0);
        assert_span(request.authority, cases[i][1]);
        assert_span(request.target, cases[i][2]);
    }
}

static void judges_heads(void **state)
{
    (void)state;
    static const struct {
        unsigned verdict;
        const char *text;
    } cases[] = {
        {0, "GET / HTTP/1.0\r\n\r\n"},
        {0, "GET /\xc3\xa9 HTTP/1.2\r\nHost: a\r\nA: \xff\r\n\r\n"},
        {0, "OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n"},
        {0, "GET / HTTP/1.0\r\nExpect: anything\r\n\r\n"},
        {0, GET "Transfer-Encoding: Chunked\r\nExpect: 100-Continue\r\n\r\n"},
        {UNFINISHED, GET "\r"},
        {400, "\x16\x03\x01"},
        {400, "GET / HTTP/1.1\n"},
        {400, "GET /\r\n"},
        {400, "GET  / HTTP/1.1\r\n"},
        {400, "GET / HTTP/1.1 \r\n"},
        {400, "GET /a\tb HTTP/1.1\r\n"},
        {400, "GET / http/1.1\r\n"},
        {400, "G(T / HTTP/1.1\r\n"},
        {400, "GET / HTTP/1.1\r\n\r\n"},
        {400, "GET * HTTP/1.1\r\nHost: a\r\n\r\n"},
        {400, "GET a HTTP/1.1\r\nHost: a\r\n\r\n"},
        {400, "GET http:///a HTTP/1.1\r\nHost: a\r\n\r\n"},
        {400, "GET http://user@a/ HTTP/1.1\r\nHost: a\r\n\r\n"},
        {400, "GET / HTTP/1.1\r\nHost:\r\n\r\n"},
        {400, "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n"},
        {400, "GET / HTTP/1.1\r\nHost: ..\r\n\r\n"},
        {400, "GET / HTTP/1.1\r\nHost: a:b\r\n\r\n"},
        {400, "GET / HTTP/1.1\r\nHost: [::1\r\n\r\n"},
        {400, GET "Host: a\r\n\r\n"},
        {400, GET "A : b\r\n"},
        {400, GET ": b\r\n"},
        {400, GET "A: b\r\n folded\r\n"},
        {400, GET "A: b\rc\r\n"},
        {400, GET "A: b\r\r\n"},
        {400, GET "\n"},
        {400, GET "Content-Length: +1\r\n\r\n"},
        {400, GET "Content-Length: 1, 1\r\n\r\n"},
        {400, GET "Content-Length:\r\n\r\n"},
        {400, GET "Content-Length: 9223372036854775808\r\n\r\n"},
        {400, GET "Content-Length: 1\r\nContent-Length: 1\r\n\r\n"},
        {400, GET "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"},
        {400, GET "Transfer-Encoding: chunked, gzip\r\n\r\n"},
        {400, GET "Transfer-Encoding: chunked,\r\n\r\n"},
        {400, GET "Transfer-Encoding:\r\n\r\n"},
        {400, GET "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n"},
        {400, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"},
        {417, GET "Expect: more\r\n\r\n"},
        {501, GET "Transfer-Encoding: gzip, chunked\r\n\r\n"},
        {501, "CONNECT a:1 HTTP/1.1\r\nHost: a\r\n\r\n"},
        {505, "PRI * HTTP/2.0\r\n"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        if (parse(cases[i].text) != cases[i].verdict)
            fail_msg("%u, not %u, for: %s", request.refusal, cases[i].verdict, cases[i].text);
    }
}

static void enforces_limits_exactly(void **state)
{
    (void)state;
    struct span head = SPAN(GET "\r\n");
    assert_int_equal(parse_in_steps(head, 1, head.length), 0);
    assert_int_equal(parse_in_steps(head, 1, head.length - 1), 431);
    assert_int_equal(parse_in_steps(head, LIMIT, head.length - 1), 431);
    assert_int_equal(parse_in_steps(head, LIMIT, strlen("GET / HTTP/1.1\r")), 414);

    static char text[LIMIT];
    char *end = stpcpy(text, GET);
    for (int i = 1; i < HTTP_MAX_FIELDS; i++)
        end = stpcpy(end, "A: b\r\n");
    stpcpy(end, "\r\n");
    assert_int_equal(parse(text), 0);
    stpcpy(end, "A: b\r\n\r\n");
    assert_int_equal(parse(text), 431);
}

/* Spoiling what was checked shows whether the parser reads it again before the head ends. */
static void does_not_read_checked_bytes_again(void **state)
{
    (void)state;
    struct http1_head_scan scan = {0};
    char text[] = GET "A: bcd";
    size_t first = strlen(text) - 2;
    assert_int_equal(http1_head_parse(&scan, text, first, LIMIT, &request), -EAGAIN);
    memset(text, '\n', first);
    assert_int_equal(http1_head_parse(&scan, text, first + 2, LIMIT, &request), -EAGAIN);
}

static void verdicts_do_not_depend_on_how_the_bytes_arrive(void **state)
{
    (void)state;
    static const char noise[] = "\r\n\r\n \t:,/\0\x7f\x80z0";
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char text[] = "POST http://a?b HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\nConnection: a, close\r\n\r\n";
        for (int i = 0; i <= round % 3; i++)
            text[rand_r(&seed) % (sizeof(text) - 1)] = noise[rand_r(&seed) % (sizeof(noise) - 1)];
        unsigned whole = parse_in_steps(SPAN(text), LIMIT, LIMIT);
        size_t fields = request.field_count;
        assert_int_equal(parse_in_steps(SPAN(text), 1 + rand_r(&seed) % 7, LIMIT), whole);
        assert_true(whole != 0 || request.field_count == fields);
    }
}

static void knows_each_class_of_bytes(void **state)
{
    (void)state;
    for (int c = 0; c < 256; c++) {
        bool is_alphanumeric = (c >= '0' && c <= '9') || (c < 128 && (c | 32) >= 'a' && (c | 32) <= 'z');
        assert_int_equal(http_is_token_byte((char)c), is_alphanumeric || (c != 0 && strchr("!#$%&'*+-.^_`|~", c)));
        assert_int_equal(http_is_authority((struct span){(char[]){'a', (char)c, 'a'}, 3}),
                         is_alphanumeric || (c != 0 && strchr("!$%&'()*+,-.;=_~", c)));
        for (size_t place = 0; place < 19; place++) {
            char text[] = "a long \xff enough text";
            text[place] = (char)c;
            assert_int_equal(http_is_text(SPAN(text)), c == '\t' || (c >= ' ' && c != 127));
        }
    }
}

static void folds_only_letters_wherever_they_stand(void **state)
{
    (void)state;
    for (size_t length = 1; length <= 17; length++) {
        for (size_t at = 0; at < length; at++) {
            for (int byte = 0; byte < 256; byte++) {
                char text[] = "ABCDEFGHIJKLMNOPQ";
                char lower[] = "abcdefghijklmnopq";
                text[at] = (char)byte;
                lower[at] = (char)(byte | 0x20);
                bool is_same = (byte >= 'A' && byte <= 'Z') || (byte & 0x20);
                assert_int_equal(span_equals_folded((struct span){text, length}, (struct span){lower, length}),
                                 is_same);
                assert_int_equal(http_is_text((struct span){text, length}),
                                 byte == '\t' || (byte >= ' ' && byte != 127));
            }
        }
    }
}

static void judges_paths(void **state)
{
    (void)state;
    static const char *const sound[] = {"/", "*", "/a/..", "/.../..", "/..a/.", "/%41%2f../", "/?%00%/../.."};
    static const char *const unsound[] = {"/..", "//./..?a", "/a/../../b", "/%2E%2e%2fa", "/%00", "/%", "/%4", "/%4?a"};
    for (size_t i = 0; i < ARRAY_LENGTH(sound); i++)
        assert_true(http_is_sound_path(span_of(sound[i])));
    for (size_t i = 0; i < ARRAY_LENGTH(unsound); i++)
        assert_false(http_is_sound_path(span_of(unsound[i])));
}

static void formats_dates(void **state)
{
    (void)state;
    char date[HTTP_DATE_LENGTH];
    http_date_format(date, 1709251199);
    assert_span((struct span){date, sizeof(date)}, "Thu, 29 Feb 2024 23:59:59 GMT");
}

/* Leaves the data in `input`, followed by a bar and what was not consumed. */
static int decode_in_steps(struct span text, size_t step)
{
    struct http1_chunks chunks = {0};
    char *out = input;
    int result = 0;
    while (result == 0 && text.length > 0) {
        struct span piece = span_before(text, step < text.length ? step : text.length);
        struct span data;
        result = http1_chunks_next(&chunks, &piece, &data);
        out = mempcpy(out, data.data, data.length);
        text = span_after(text, (size_t)(piece.data - text.data));
    }
    sprintf(out, "|%s", text.data);
    return result;
}

static void decodes_chunks(void **state)
{
    (void)state;
    struct span text = SPAN("2\r\nab\r\n00A ; a = b;c;d=\"x;\\\"\"\r\n0123\r\n6789\r\n0;e\r\nSum: 1\r\nB:\r\n\r\nGET");
    for (size_t step = 1; step <= text.length; step++) {
        assert_int_equal(decode_in_steps(text, step), 1);
        assert_string_equal(input, "ab0123\r\n6789|GET");
    }
}

static void refuses_malformed_chunks(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "\r\n",     "g\r\n",      " 1\r\n",         "-1\r\n",          "0x1\r\n",
        "1\n",      "1 \r\n",     "1\rx",           "1;\r\n",          "1;a\n",
        "1;a=\r\n", "1;a=\"\r\n", "1\r\nab",        "1\r\na\n",        "8000000000000000\r\n",
        "0\r\n\n",  "0\r\nA\r\n", "0\r\n A: b\r\n", "0\r\nA: b\n\r\n",
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        if (decode_in_steps(span_of(cases[i]), LIMIT) != -EPROTO || decode_in_steps(span_of(cases[i]), 1) != -EPROTO)
            fail_msg("accepted: %s", cases[i]);
    }
    static char endless[HTTP1_MAX_CHUNK_FRAMING_BYTES + 2];
    memset(endless, '0', sizeof(endless) - 1);
    assert_int_equal(decode_in_steps(span_of(endless), 100), -EPROTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_request),
        cmocka_unit_test(splits_absolute_targets),
        cmocka_unit_test(judges_heads),
        cmocka_unit_test(enforces_limits_exactly),
        cmocka_unit_test(does_not_read_checked_bytes_again),
        cmocka_unit_test(verdicts_do_not_depend_on_how_the_bytes_arrive),
        cmocka_unit_test(knows_each_class_of_bytes),
        cmocka_unit_test(folds_only_letters_wherever_they_stand),
        cmocka_unit_test(judges_paths),
        cmocka_unit_test(formats_dates),
        cmocka_unit_test(decodes_chunks),
        cmocka_unit_test(refuses_malformed_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
