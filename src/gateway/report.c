#include "gateway/request.h"

#include "base/clock.h"

#define ID_TIME_DIGITS 8
#define ID_COUNTER_DIGITS 12
#define USER_AGENT_MAX_BYTES 512
#define TRUNCATION_MARK "…(truncated)"

static bool is_acceptable_id(struct span id)
{
    for (size_t i = 0; i < id.length; i++) {
        char c = ascii_lower(id.data[i]);
        if (!(c >= 'a' && c <= 'z') && !(c >= '0' && c <= '9') && c != '.' && c != '_' && c != '-')
            return false;
    }
    return id.length > 0 && id.length <= REQUEST_ID_MAX_LENGTH;
}

static void put_hex(char *out, uint64_t number, size_t digits)
{
    for (; digits > 0; number >>= 4)
        out[--digits] = "0123456789abcdef"[number & 15];
}

static void choose_id(struct request *request, const struct http_request *head)
{
    for (size_t i = 0; i < head->field_count; i++) {
        struct field field = head->fields[i];
        if (span_equals_folded(field.name, SPAN("x-request-id")) && is_acceptable_id(field.value)) {
            memcpy(request->id, field.value.data, field.value.length);
            request->id_length = (uint8_t)field.value.length;
            return;
        }
    }
    /* Each loop's counter starts at a random place. */
    put_hex(request->id, (uint64_t)time(NULL), ID_TIME_DIGITS);
    put_hex(request->id + ID_TIME_DIGITS, request->loop->next_id++, ID_COUNTER_DIGITS);
    request->id_length = ID_TIME_DIGITS + ID_COUNTER_DIGITS;
}

static enum stats_method method_of(struct span name)
{
    if (span_equals(name, SPAN("GET")))
        return STATS_GET;
    enum stats_method method = STATS_GET;
    while (method < STATS_OTHER && !span_equals(name, span_of(stats_method_names[method])))
        method++;
    return method;
}

void report_begin(struct request *request, const struct http_request *head)
{
    struct gateway_stats *stats = &request->loop->stats;
    request->begun_ns = clock_now_ns();
    choose_id(request, head);
    counter_add(&stats->requests, 1);
    counter_add(&stats->by_method[method_of(head->method)], 1);
    counter_add(&stats->pending_requests, 1);
}

void report_answer(struct request *request, uint16_t status)
{
    struct gateway_stats *stats = &request->loop->stats;
    if (request->has_hung_up) {
        status = REQUEST_STATUS_CLIENT_GONE;
        counter_add(&stats->cancelled[STATS_CLIENT_ABORT], 1);
        counter_add(&stats->abandoned, request->has_slot);
    }
    request->status = status;
    counter_set(&stats->pending_requests, counter_get(&stats->pending_requests) - 1);
    size_t class = status / 100U - 1;
    counter_add(&stats->by_status_class[class < ARRAY_LENGTH(stats->by_status_class) ? class : 4], 1);
}

static struct log_field user_agent_of(struct wire_fields fields, char shortened[USER_AGENT_MAX_BYTES])
{
    for (struct field field; wire_fields_next(&fields, &field) > 0;) {
        if (!span_equals_folded(field.name, SPAN("user-agent")))
            continue;
        if (field.value.length <= USER_AGENT_MAX_BYTES)
            return LOG_SPAN("user_agent", field.value);
        struct span mark = SPAN(TRUNCATION_MARK);
        size_t length = USER_AGENT_MAX_BYTES - mark.length;
        for (int i = 0; i < 3 && (field.value.data[length] & 0xc0) == 0x80; i++)
            length--;
        memcpy(mempcpy(shortened, field.value.data, length), mark.data, mark.length);
        return LOG_SPAN("user_agent", ((struct span){shortened, length + mark.length}));
    }
    return LOG_NOTHING;
}

static void log_access(const struct request *request, uint64_t duration_us)
{
    struct wire_request head;
    struct wire_fields fields = wire_request_decode(request->head.data, &head);
    struct span target = head.texts[WIRE_TARGET];
    char shortened[USER_AGENT_MAX_BYTES];
    const struct log_field line[] = {
        LOG_SPAN("request_id", request_id(request)),
        LOG_SPAN("method", head.texts[WIRE_METHOD]),
        LOG_SPAN("path", span_before(target, strcspn(target.data, "?"))),
        LOG_NUMBER("status", request->status),
        LOG_NUMBER("duration_us", duration_us),
        LOG_SPAN("remote_ip", head.texts[WIRE_REMOTE_ADDRESS]),
        user_agent_of(fields, shortened),
    };
    log_write(LOG_LEVEL_INFO, "request completed", line, ARRAY_LENGTH(line));
}

void report_end(struct request *request)
{
    if (request->is_reported)
        return;
    request->is_reported = true;
    uint64_t duration_us = (clock_now_ns() - request->begun_ns) / NS_PER_US;
    histogram_observe(&request->loop->stats.duration, &stats_duration_scale, duration_us);
    enum access_log wanted = request->loop->gateway->config->access_log;
    if ((wanted == ACCESS_LOG_ALL || (wanted == ACCESS_LOG_ERROR && request->status >= 400)) && request->head.end > 0)
        log_access(request, duration_us);
}
