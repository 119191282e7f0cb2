/*
 * Each proxy appends to what it got, so only the right end of a header is a proxy's word. All reading is therefore from
 * the right, and stops at the first client: nothing that a client wrote further left can change how the rest is read.
 */
#include "gateway/proxies.h"

#include "http/syntax.h"

#include <arpa/inet.h>

/* One proxy's account of its peer. What it left out is empty. */
struct hop {
    struct span node;
    struct span scheme;
    struct span host;
    struct span port;
};

struct node {
    struct in6_addr address;
    uint16_t port;
};

/* The fields of one name, as one list that is used up from the right. */
struct chain {
    const struct http_request *head;
    struct span name;
    size_t fields_left;
    struct span rest;
};

void proxies_init(struct proxies *proxies, const struct config *config)
{
    *proxies = (struct proxies){.header = config->proxy_header};
    if (config->trusted_proxies != NULL)
        trust_list_parse(&proxies->trusted, config->trusted_proxies);
}

void proxies_free(struct proxies *proxies)
{
    trust_list_free(&proxies->trusted);
}

static char last_of(struct span text)
{
    return text.length > 0 ? text.data[text.length - 1] : '\0';
}

static struct span take_last(struct span *text, size_t length)
{
    text->length -= length;
    return (struct span){text->data + text->length, length};
}

static struct span take_back_to(struct span *text, const char *delimiters)
{
    size_t start = text->length;
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): it loses track of the empty span that a chain starts with
    while (start > 0 && strchr(delimiters, text->data[start - 1]) == NULL)
        start--;
    return take_last(text, text->length - start);
}

static struct chain chain_of(const struct http_request *head, struct span name)
{
    return (struct chain){head, name, head->field_count, SPAN("")};
}

/* Moves to the end of the next element. Returns false if there is none. */
static bool chain_advance(struct chain *chain)
{
    for (;;) {
        while (last_of(chain->rest) == ',' || http_is_blank(last_of(chain->rest)))
            chain->rest.length--;
        if (chain->rest.length > 0 || chain->fields_left == 0)
            return chain->rest.length > 0;
        struct field field = chain->head->fields[--chain->fields_left];
        if (span_equals_folded(field.name, chain->name))
            chain->rest = field.value;
    }
}

static struct span chain_take(struct chain *chain)
{
    return chain_advance(chain) ? http_trim(take_back_to(&chain->rest, ",")) : SPAN("");
}

static struct span last_element(const struct http_request *head, struct span name)
{
    struct chain chain = chain_of(head, name);
    return chain_take(&chain);
}

/* Leaves `rest` at the equals sign. Escapes stay in, so a value that has any is valid for nothing. */
static struct span take_value(struct span *rest)
{
    if (last_of(*rest) != '"')
        return take_back_to(rest, "=;,\"");
    rest->length--;
    size_t start = rest->length;
    while (start > 0 && (rest->data[start - 1] != '"' || (start > 1 && rest->data[start - 2] == '\\')))
        start--;
    struct span value = take_last(rest, rest->length - start);
    rest->length -= start > 0;
    return value;
}

/* One element of Forwarded (RFC 7239). */
static bool take_forwarded(struct span *rest, struct hop *hop)
{
    while (rest->length > 0 && last_of(*rest) != ',') {
        if (last_of(*rest) == ';' || http_is_blank(last_of(*rest))) {
            rest->length--;
            continue;
        }
        struct span value = take_value(rest);
        if (last_of(*rest) != '=')
            return false;
        rest->length--;
        struct span name = take_back_to(rest, ";, \t");
        struct span *place = span_equals_folded(name, SPAN("for"))     ? &hop->node
                             : span_equals_folded(name, SPAN("proto")) ? &hop->scheme
                             : span_equals_folded(name, SPAN("host"))  ? &hop->host
                                                                       : &(struct span){0};
        if (!http_is_token(name) || place->data != NULL)
            return false;
        *place = value;
    }
    return true;
}

static bool parse_port(struct span text, uint16_t *port)
{
    uint64_t number;
    if (!http_length_parse(text, &number) || number == 0 || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

/* An address; or with a port, 192.0.2.1:80 or [2001:db8::1]:80. A port that is no number is left as 0. */
static bool parse_node(struct span text, struct node *node)
{
    *node = (struct node){0};
    if (text.length == 0)
        return false;
    if (address_parse_ip(text, &node->address))
        return true;
    if (last_of(text) != ']') {
        parse_port(take_back_to(&text, ":"), &node->port);
        if (text.length == 0)
            return false;
        text.length--;
    }
    if (last_of(text) == ']' && text.data[0] == '[')
        return address_parse_ip((struct span){text.data + 1, text.length - 2}, &node->address);
    return memchr(text.data, ':', text.length) == NULL && address_parse_ip(text, &node->address);
}

/* Cloudflare's ranges also carry its customers' own programs, which can write X-Forwarded-For but not this header. */
static bool find_cloudflare_client(const struct http_request *head, struct node *client)
{
    struct chain chain = chain_of(head, SPAN("cf-connecting-ip"));
    struct node node = {0};
    if (!address_parse_ip(chain_take(&chain), &node.address) || chain_advance(&chain))
        return false;
    *client = node;
    return true;
}

/* `client` starts as the peer, whose trust is `trust`. Returns whether it changed. */
static bool find_client(const struct proxies *proxies, const struct http_request *head, enum trust trust,
                        struct node *client, struct hop *account)
{
    bool is_standard = proxies->header == PROXY_HEADER_FORWARDED;
    struct chain chain = chain_of(head, is_standard ? SPAN("forwarded") : SPAN("x-forwarded-for"));
    bool has_changed = false;
    while (trust != TRUST_NONE) {
        if (trust == TRUST_CLOUDFLARE && find_cloudflare_client(head, client))
            return true;
        struct hop hop = {0};
        struct node node;
        if (!is_standard)
            hop.node = chain_take(&chain);
        else if (chain_advance(&chain) && take_forwarded(&chain.rest, &hop))
            *account = (struct hop){.scheme = hop.scheme.length > 0 ? hop.scheme : account->scheme,
                                    .host = hop.host.length > 0 ? hop.host : account->host};
        else
            break;
        if (!parse_node(hop.node, &node))
            break;
        *client = node;
        has_changed = true;
        trust = trust_list_find(&proxies->trusted, &node.address);
    }
    return has_changed;
}

static struct span format_address(const struct in6_addr *address, char out[INET6_ADDRSTRLEN])
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
    return span_of(inet_ntop(is_v4 ? AF_INET : AF_INET6, &address->s6_addr32[is_v4 ? 3 : 0], out, INET6_ADDRSTRLEN));
}

static struct span authority_of(const struct hop *account, struct span authority, struct proxied *texts)
{
    if (account->host.length > 0 && http_is_authority(account->host))
        authority = account->host;
    uint16_t port;
    if (authority.length == 0 || authority.length + sizeof(":65535") > sizeof(texts->authority) ||
        !parse_port(account->port, &port))
        return authority;
    const char *colon = last_of(authority) != ']' ? memrchr(authority.data, ':', authority.length) : NULL;
    char *end =
        mempcpy(texts->authority, authority.data, colon != NULL ? (size_t)(colon - authority.data) : authority.length);
    *end++ = ':';
    return (struct span){texts->authority, (size_t)(http_number_format(end, port, 10) - texts->authority)};
}

void proxies_apply(const struct proxies *proxies, const struct http_request *head, struct wire_request *request,
                   struct proxied *texts)
{
    struct node client = {0};
    bool is_ip = address_parse_ip(request->texts[WIRE_REMOTE_ADDRESS], &client.address);
    enum trust trust = trust_list_find(&proxies->trusted, is_ip ? &client.address : NULL);
    if (trust == TRUST_NONE)
        return;

    struct hop account = {0};
    if (find_client(proxies, head, trust, &client, &account)) {
        request->texts[WIRE_REMOTE_ADDRESS] = format_address(&client.address, texts->address);
        request->facts.remote_port = client.port;
    }
    if (proxies->header != PROXY_HEADER_FORWARDED) {
        account.scheme = last_element(head, SPAN("x-forwarded-proto"));
        account.host = last_element(head, SPAN("x-forwarded-host"));
        account.port = last_element(head, SPAN("x-forwarded-port"));
    }
    if (span_equals_folded(account.scheme, SPAN("https")))
        request->facts.is_secure = true;
    else if (span_equals_folded(account.scheme, SPAN("http")))
        request->facts.is_secure = false;
    request->texts[WIRE_AUTHORITY] = authority_of(&account, request->texts[WIRE_AUTHORITY], texts);
}
