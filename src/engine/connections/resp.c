#include "engine/connections/resp.h"

#include <string.h>

/* Reads "<prefix><number>\r\n". Returns -1 if that is not what follows. */
static int64_t take_number(const char **next, const char *end, char prefix)
{
    const char *after = *next + 1;
    int64_t number = 0;
    if (*next >= end || **next != prefix)
        return -1;
    for (; after < end && *after >= '0' && *after <= '9' && number < INT32_MAX; after++)
        number = number * 10 + (*after - '0');
    if (end - after < 2 || *after != '\r')
        return -1;
    *next = after + 2;
    return number;
}

static void note_subscription(struct resp *resp, struct span name, uint64_t arguments)
{
    const struct span feeds[RESP_FEEDS][2] = {
        {SPAN("subscribe"), SPAN("unsubscribe")},
        {SPAN("psubscribe"), SPAN("punsubscribe")},
        {SPAN("ssubscribe"), SPAN("sunsubscribe")},
        {SPAN("monitor"), SPAN("reset")},
    };
    for (size_t i = 0; i < RESP_FEEDS; i++) {
        uint64_t *count = &resp->subscriptions[i];
        if (span_equals_folded(name, feeds[i][0]))
            *count += arguments > 0 ? arguments : 1;
        else if (span_equals_folded(name, feeds[i][1]))
            *count = arguments > 0 && arguments < *count ? *count - arguments : 0;
    }
}

static void note_command(struct resp *resp, struct span name)
{
    if (span_equals_folded(name, SPAN("multi")))
        resp->is_in_multi = true;
    else if (span_equals_folded(name, SPAN("watch")))
        resp->is_watching = true;
    else if (span_equals_folded(name, SPAN("unwatch")))
        resp->is_watching = false;
    else if (span_equals_folded(name, SPAN("exec")) || span_equals_folded(name, SPAN("discard")))
        resp->is_in_multi = resp->is_watching = false;
}

void resp_note_sent(struct resp *resp, struct span bytes)
{
    const char *next = bytes.data;
    const char *end = next + bytes.length;
    /* Inline commands count only from MULTI on, since other protocols have a "watch" of their own. */
    struct span line = {next, 0};
    while (line.length < bytes.length && line.length < sizeof("discard") && next[line.length] > '\r')
        line.length++;
    if (span_equals_folded(line, SPAN("multi")) || resp->is_in_multi)
        note_command(resp, line);
    for (int64_t words; (words = take_number(&next, end, '*')) > 0; resp->values_due++) {
        for (int64_t i = 0; i < words; i++) {
            int64_t length = take_number(&next, end, '$');
            if (length < 0 || length > end - next - 2)
                return;
            if (i == 0) {
                note_command(resp, (struct span){next, (size_t)length});
                note_subscription(resp, (struct span){next, (size_t)length}, (uint64_t)words - 1);
            }
            next += length + 2;
        }
    }
}

static void begin_line(struct resp *resp)
{
    resp->type = 0;
    resp->number = 0;
    resp->is_negative = false;
}

/* A push message counts as a reply, since it is one to SUBSCRIBE. An attribute comes before the value that is due. */
static void end_line(struct resp *resp)
{
    uint64_t number = resp->is_negative ? 0 : resp->number;
    if (strchr("$=!", resp->type) != NULL && !resp->is_negative) {
        resp->bytes_due = number + 2;
    } else {
        resp->values_due += strchr("*~>", resp->type) != NULL ? number : 0;
        resp->values_due += strchr("%|", resp->type) != NULL ? number * 2 : 0;
        resp->values_due -= resp->type != '|';
    }
    begin_line(resp);
}

void resp_note_received(struct resp *resp, struct span bytes)
{
    for (size_t i = 0; i < bytes.length && resp->values_due > 0;) {
        if (resp->bytes_due > 0) {
            size_t taken = resp->bytes_due < bytes.length - i ? resp->bytes_due : bytes.length - i;
            i += taken;
            resp->bytes_due -= taken;
            resp->values_due -= resp->bytes_due == 0;
            continue;
        }
        char byte = bytes.data[i++];
        if (resp->type == 0)
            resp->type = byte;
        else if (byte == '\n')
            end_line(resp);
        else if (byte == '-')
            resp->is_negative = true;
        else if (byte >= '0' && byte <= '9')
            resp->number = resp->number * 10 + (uint64_t)(byte - '0');
    }
}

void resp_lose_count(struct resp *resp)
{
    resp->values_due = resp->bytes_due = 0;
    begin_line(resp);
}

bool resp_expects_more(const struct resp *resp)
{
    bool is_subscribed = false;
    for (size_t i = 0; i < RESP_FEEDS; i++)
        is_subscribed |= resp->subscriptions[i] > 0;
    return is_subscribed || resp->values_due > 0;
}
