/* What the gateway reads from a request's headers: conditions, ranges, codings, and the word of proxies. */
#include "gateway/coding.h"
#include "gateway/files/conditions.h"
#include "gateway/proxies.h"
#include "http/http1_head.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define MODIFIED "Sun, 06 Nov 1994 08:49:37 GMT"
#define EARLIER "Sun, 06 Nov 1994 08:49:36 GMT"

static const struct http_request *request_with(const char *lines)
{
    static char text[1024];
    static struct http_request request;
    int length = snprintf(text, sizeof(text), "GET / HTTP/1.1\r\nHost: inner:81\r\n%s\r\n\r\n", lines);
    assert_true(http1_head_parse(&(struct http1_head_scan){0}, text, (size_t)length, sizeof(text), &request) > 0);
    return &request;
}

static void conditions_and_ranges_follow_the_standard(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"If-None-Match: \"a\"", "304"},
        {"If-None-Match: \"b\", W/\"a\"", "304"},
        {"If-None-Match: \"b\"\r\nIf-None-Match: *", "304"},
        {"If-None-Match: \"b\"\r\nIf-Modified-Since: " MODIFIED, "200 0+10"},
        {"If-Modified-Since: " MODIFIED, "304"},
        {"If-Modified-Since: Sunday, 06-Nov-94 08:49:37 GMT", "304"},
        {"If-Modified-Since: Sun Nov  6 08:49:37 1994", "304"},
        {"If-Modified-Since: " EARLIER, "200 0+10"},
        {"If-Modified-Since: tomorrow", "200 0+10"},
        {"If-Match: \"a\"\r\nIf-Unmodified-Since: " EARLIER, "200 0+10"},
        {"If-Match: W/\"a\"", "412"},
        {"If-Unmodified-Since: " EARLIER, "412"},
        {"If-Unmodified-Since: " MODIFIED, "200 0+10"},
        {"Range: bytes=2-4", "206 2+3"},
        {"Range: Bytes=9-", "206 9+1"},
        {"Range: bytes=-3", "206 7+3"},
        {"Range: bytes=-30", "206 0+10"},
        {"Range: bytes=1-99999999999999999999999", "206 1+9"},
        {"Range: bytes=10-", "416 0+10"},
        {"Range: bytes=99999999999999999999999-", "416 0+10"},
        {"Range: bytes=-0", "416 0+10"},
        {"Range: bytes=4-2", "200 0+10"},
        {"Range: bytes=-", "200 0+10"},
        {"Range: bytes=1--2", "200 0+10"},
        {"Range: bytes=0-1,3-4", "200 0+10"},
        {"Range: lines=0-1", "200 0+10"},
        {"Range: bytes=2-4\r\nIf-Range: \"a\"", "206 2+3"},
        {"Range: bytes=2-4\r\nIf-Range: " MODIFIED, "206 2+3"},
        {"Range: bytes=2-4\r\nIf-Range: W/\"a\"", "200 0+10"},
        {"Range: bytes=20-\r\nIf-Range: " EARLIER, "200 0+10"},
    };
    const struct validators validators = {SPAN("\"a\""), false, 784111777};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const struct http_request *request = request_with(cases[i][0]);
        struct range range;
        char text[64];
        uint16_t status = conditions_check(request, &validators);
        uint16_t ranged = conditions_choose_range(request, &validators, 10, &range);
        if (status == 200)
            snprintf(text, sizeof(text), "%u %" PRIu64 "+%" PRIu64, ranged, range.start, range.length);
        else
            snprintf(text, sizeof(text), "%u", status);
        if (strcmp(text, cases[i][1]) != 0)
            fail_msg("%s gives %s", cases[i][0], text);
    }
}

static void the_heaviest_coding_wins(void **state)
{
    (void)state;
    static const struct {
        const char *line;
        enum coding coding;
    } cases[] = {
        {"A: b", CODING_NONE},
        {"Accept-Encoding: deflate", CODING_NONE},
        {"Accept-Encoding: gzip, deflate, br, zstd", CODING_BROTLI},
        {"Accept-Encoding: gzip, zstd", CODING_ZSTD},
        {"Accept-Encoding: GZIP ; Q=0.501, br;q=0.5", CODING_GZIP},
        {"Accept-Encoding: *, br;q=0, zstd;q=0.000", CODING_GZIP},
        {"Accept-Encoding: *;q=0", CODING_NONE},
        {"Accept-Encoding: gzip;q=0.5, identity", CODING_NONE},
        {"Accept-Encoding: br;q=2, zstd;q=x\r\nAccept-Encoding: gzip;q=0.001", CODING_GZIP},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        if (coding_choose(request_with(cases[i].line), (uint64_t[]){1, 1, 1}, CODING_BROTLI) != cases[i].coding)
            fail_msg("%s", cases[i].line);
    }
    assert_int_equal(coding_choose(request_with("Accept-Encoding: *"), (uint64_t[]){0, 0, 1}, CODING_ZSTD),
                     CODING_GZIP);
}

/* "ADDRESS PORT SCHEME AUTHORITY" as PHP gets them. */
static const char *seen(enum proxy_header header, const char *peer, const char *lines)
{
    static char text[256];
    struct proxies proxies;
    proxies_init(&proxies, &(struct config){.trusted_proxies = "private,cloudflare", .proxy_header = header});
    const struct http_request *head = request_with(lines);
    struct wire_request request = {.facts.remote_port = 7};
    request.texts[WIRE_REMOTE_ADDRESS] = span_of(peer);
    request.texts[WIRE_AUTHORITY] = head->authority;
    struct proxied texts;
    proxies_apply(&proxies, head, &request, &texts);
    snprintf(text, sizeof(text), "%s %u %s %.*s", request.texts[WIRE_REMOTE_ADDRESS].data, request.facts.remote_port,
             request.facts.is_secure ? "https" : "http", (int)request.texts[WIRE_AUTHORITY].length,
             request.texts[WIRE_AUTHORITY].data);
    proxies_free(&proxies);
    return text;
}

#define X_FORWARDED(peer, lines, expected) \
    assert_string_equal(seen(PROXY_HEADER_X_FORWARDED_FOR, peer, lines), expected)
#define FORWARDED(lines, expected) assert_string_equal(seen(PROXY_HEADER_FORWARDED, "10.0.0.1", lines), expected)

static void the_client_is_the_first_stranger_from_the_right(void **state)
{
    (void)state;
    X_FORWARDED("192.0.2.9", "X-Forwarded-For: 192.0.2.1\r\nX-Forwarded-Proto: https", "192.0.2.9 7 http inner:81");
    X_FORWARDED("10.0.0.1", "A: b", "10.0.0.1 7 http inner:81");
    X_FORWARDED("unix:", "X-Forwarded-For: 192.0.2.1:55", "192.0.2.1 55 http inner:81");
    X_FORWARDED("::1", "X-Forwarded-For: [2001:DB8:0::1]:55", "2001:db8::1 55 http inner:81");
    X_FORWARDED("::1", "X-Forwarded-For: ::ffff:192.0.2.1, ::ffff:10.0.0.2", "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 192.0.2.66, 192.0.2.1,, 10.0.0.2", "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 192.0.2.66\r\nX-Forwarded-For: 192.0.2.1", "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: \xff\", 192.0.2.1", "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 192.0.2.66, unknown, 10.0.0.2", "10.0.0.2 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 10.0.0.3, 10.0.0.2", "10.0.0.3 0 http inner:81");
    X_FORWARDED("10.0.0.1", "Forwarded: for=192.0.2.66;proto=https\r\nX-Forwarded-For: 192.0.2.1",
                "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-Proto: http, HTTPS\r\nX-Forwarded-Host: a, outer", "10.0.0.1 7 https outer");
    X_FORWARDED("10.0.0.1", "X-Forwarded-Host: ../a\r\nX-Forwarded-Port: 8443", "10.0.0.1 7 http inner:8443");
    X_FORWARDED("10.0.0.1", "X-Forwarded-Host: [::1]\r\nX-Forwarded-Port: 65536", "10.0.0.1 7 http [::1]");
}

static void cloudflare_is_believed_only_when_it_is_in_the_chain(void **state)
{
    (void)state;
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 192.0.2.66, 104.16.0.1\r\nCF-Connecting-IP: 192.0.2.1",
                "192.0.2.1 0 http inner:81");
    X_FORWARDED("10.0.0.1", "X-Forwarded-For: 104.16.0.1, 192.0.2.1\r\nCF-Connecting-IP: 192.0.2.66",
                "192.0.2.1 0 http inner:81");
    X_FORWARDED("104.16.0.1", "X-Forwarded-For: 192.0.2.1\r\nCF-Connecting-IP: 192.0.2.66, 192.0.2.67",
                "192.0.2.1 0 http inner:81");
}

static void nothing_a_client_writes_changes_how_forwarded_is_read(void **state)
{
    (void)state;
    FORWARDED("Forwarded: For=\"[2001:db8::1]:55\";proto=https;host=outer, for=10.0.0.2;proto=http",
              "2001:db8::1 55 https outer");
    FORWARDED("X-Forwarded-For: 192.0.2.66\r\nX-Forwarded-Proto: https", "10.0.0.1 7 http inner:81");
    FORWARDED("Forwarded: for=192.0.2.66;host=a;x=\", for=192.0.2.1", "192.0.2.1 0 http inner:81");
    FORWARDED("Forwarded: for=192.0.2.1;x=\"a,for=192.0.2.66;y=\\\"\"", "192.0.2.1 0 http inner:81");
    FORWARDED("Forwarded: for=192.0.2.66, for=_hidden;proto=https", "10.0.0.1 7 https inner:81");
    FORWARDED("Forwarded: for=192.0.2.1;for=192.0.2.66", "10.0.0.1 7 http inner:81");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conditions_and_ranges_follow_the_standard),
        cmocka_unit_test(the_heaviest_coding_wins),
        cmocka_unit_test(the_client_is_the_first_stranger_from_the_right),
        cmocka_unit_test(cloudflare_is_believed_only_when_it_is_in_the_chain),
        cmocka_unit_test(nothing_a_client_writes_changes_how_forwarded_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
