/* The input is a client's headers. Once a proxy has appended that client's address, PHP gets that one and no other. */
#include "gateway/proxies.h"

#include "fields.h"

#define CLIENT "192.0.2.1"

static struct span address_seen(const struct proxies *proxies, const struct http_request *head, const char *peer)
{
    static struct proxied texts;
    struct wire_request request = {.texts = {[WIRE_REMOTE_ADDRESS] = span_of(peer), [WIRE_AUTHORITY] = SPAN("a:1")}};
    proxies_apply(proxies, head, &request, &texts);
    REQUIRE(http_is_authority(request.texts[WIRE_AUTHORITY]));
    REQUIRE(address_parse_ip(request.texts[WIRE_REMOTE_ADDRESS], &(struct in6_addr){0}));
    return request.texts[WIRE_REMOTE_ADDRESS];
}

/* As a proxy does: on the last line of that name, or on a new one. */
static void append(struct http_request *head, struct span name, const char *element)
{
    size_t i = head->field_count;
    while (i > 0 && !span_equals_folded(head->fields[i - 1].name, name))
        i--;
    if (i == 0) {
        head->fields[head->field_count++] = (struct field){name, span_of(memory_format("%s", element))};
        return;
    }
    struct span old = head->fields[i - 1].value;
    head->fields[i - 1].value =
        span_of(memory_format("%.*s, %s", (int)old.length, old.length > 0 ? old.data : "", element));
    free((char *)old.data);
}

static void check(enum proxy_header header, struct span name, const char *element, const uint8_t *data, size_t size)
{
    static struct http_request head;
    struct proxies proxies;
    proxies_init(&proxies, &(struct config){.trusted_proxies = "private,cloudflare", .proxy_header = header});
    fuzz_read_fields(&head, data, size);
    REQUIRE(span_equals(address_seen(&proxies, &head, CLIENT), SPAN(CLIENT)));
    address_seen(&proxies, &head, "10.0.0.1");
    address_seen(&proxies, &head, "104.16.0.1");
    append(&head, name, element);
    REQUIRE(span_equals(address_seen(&proxies, &head, "10.0.0.1"), SPAN(CLIENT)));
    fuzz_free_fields(&head);
    proxies_free(&proxies);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check(PROXY_HEADER_X_FORWARDED_FOR, SPAN("x-forwarded-for"), CLIENT, data, size);
    check(PROXY_HEADER_FORWARDED, SPAN("forwarded"), "for=\"" CLIENT ":80\";proto=https", data, size);
    return 0;
}
