#include "gateway/redirect.h"

#include "base/memory.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443
#define ACME_PREFIX "/.well-known/acme-challenge/"

/* Only what RFC 8555 allows a token, so that no other path can hide behind the prefix. */
static bool names_token(struct span target)
{
    struct span prefix = SPAN(ACME_PREFIX);
    if (target.length <= prefix.length || !span_equals(span_before(target, prefix.length), prefix))
        return false;
    for (size_t i = prefix.length; i < target.length; i++) {
        char c = ascii_lower(target.data[i]);
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && c != '-' && c != '_')
            return false;
    }
    return true;
}

static char *location_of(const struct request *request, const struct http_request *head)
{
    struct span host = head->authority;
    uint64_t named_port = HTTP_PORT;
    const char *colon = memrchr(host.data, ':', host.length);
    if (colon != NULL && host.data[host.length - 1] != ']') {
        host.length = (size_t)(colon - host.data);
        http_length_parse(span_after(head->authority, host.length + 1), &named_port);
    }
    /* A client that names another port than the one it reached came through a mapping, which hides ours too. */
    uint16_t port = request->loop->gateway->acceptor.main_port;
    char suffix[sizeof(":65535")] = "";
    if (named_port == http_stream_endpoints(request->stream)->local.port && port != HTTPS_PORT && port != 0)
        snprintf(suffix, sizeof(suffix), ":%u", port);
    struct span target = head->target.data[0] == '/' ? head->target : SPAN("/");
    return memory_format("https://%.*s%s%.*s", (int)host.length, host.data, suffix, (int)target.length, target.data);
}

static void send_to_https(struct request *request, const struct http_request *head)
{
    char *location = location_of(request, head);
    struct field fields[REPLY_OWN_FIELDS + 1] = {[REPLY_OWN_FIELDS] = {SPAN("Location"), span_of(location)}};
    reply_add_own_fields(request, fields);
    /* After a 301, a client may turn any other method into GET. */
    struct http_response response = {
        .status = request->is_head || span_equals(head->method, SPAN("GET")) ? 301 : 308,
        .fields = fields,
        .field_count = ARRAY_LENGTH(fields),
    };
    reply_send(request, &response, SPAN(""), REPLY_WHOLE);
    free(location);
}

void redirect_answer(struct request *request, const struct http_request *head, struct file *file)
{
    if (names_token(head->target) && file != NULL)
        asset_send(request, head, file);
    else if (names_token(head->target))
        reply_status(request, 404, NULL);
    else if (head->authority.length == 0)
        reply_error(request, 400, NULL);
    else
        send_to_https(request, head);
}
