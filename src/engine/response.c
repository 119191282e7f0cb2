#include "engine/response.h"

#include "engine/connections/connection.h"
#include "engine/deadline.h"
#include "engine/scheduler.h"

#include <SAPI.h>

#define EVENT_STREAM "text/event-stream"
#define RETRY_AFTER_SECONDS "5"

static struct span skip_blanks(struct span text)
{
    while (text.length > 0 && (*text.data == ' ' || *text.data == '\t'))
        text = (struct span){text.data + 1, text.length - 1};
    return text;
}

static bool split_header(const sapi_header_struct *header, struct field *field)
{
    const char *colon = memchr(header->header, ':', header->header_len);
    if (colon == NULL)
        return false;
    field->name = (struct span){header->header, (size_t)(colon - header->header)};
    field->value = skip_blanks((struct span){colon + 1, header->header_len - field->name.length - 1});
    return true;
}

/* Reads "404 Not Found". Leaves the head as it is unless there is a status. */
static void parse_status(const char *text, struct wire_head *head)
{
    char *rest;
    long status = strtol(text, &rest, 10);
    if (status < 100 || status > 999)
        return;
    head->status = (uint16_t)status;
    head->reason = skip_blanks(span_of(rest));
}

/* The order of precedence is FPM's: a Status header, then a status line, then the code. */
static struct wire_head final_status(void)
{
    sapi_headers_struct *headers = &SG(sapi_headers);
    int code = headers->http_response_code;
    struct wire_head head = {.status = code >= 100 && code <= 999 ? (uint16_t)code : 500};
    const char *after_protocol = headers->http_status_line != NULL ? strchr(headers->http_status_line, ' ') : NULL;
    if (after_protocol != NULL)
        parse_status(after_protocol, &head);
    for (zend_llist_element *element = headers->headers.head; element != NULL; element = element->next) {
        const sapi_header_struct *header = (sapi_header_struct *)element->data;
        if (header->header_len > 7 && span_equals_folded((struct span){header->header, 7}, SPAN("status:")))
            parse_status(header->header + 7, &head);
    }
    /* An interim status cannot end a response. */
    return head.status >= 200 ? head : (struct wire_head){.status = 500};
}

static bool announces_events(struct field field)
{
    return span_equals_folded(field.name, SPAN("content-type")) &&
           strncasecmp(field.value.data, EVENT_STREAM, sizeof(EVENT_STREAM) - 1) == 0;
}

/* PHP's own record of the type is of the first that was set, not the last. */
static bool is_event_stream(void)
{
    for (zend_llist_element *element = SG(sapi_headers).headers.head; element != NULL; element = element->next) {
        struct field field;
        if (split_header((sapi_header_struct *)element->data, &field) && announces_events(field))
            return true;
    }
    return false;
}

bool response_is_stream(const struct request *request)
{
    return request->response.is_stream || (request->response.head == NULL && is_event_stream());
}

/* Returns where the head is, or NULL if it does not fit. */
static char *encode_head(struct channel_job *job, struct wire_head head, bool *is_stream)
{
    struct wire_head_writer writer;
    writer.room = channel_job_room(job, &writer.out);
    wire_head_begin(&writer, head.status, head.reason);
    for (zend_llist_element *element = SG(sapi_headers).headers.head; element != NULL; element = element->next) {
        struct field field;
        if (!split_header((sapi_header_struct *)element->data, &field) ||
            span_equals_folded(field.name, SPAN("status")))
            continue;
        /* A cache would put it in place of the stored type. */
        if (head.status == 304 && span_equals_folded(field.name, SPAN("content-type")))
            continue;
        *is_stream |= announces_events(field);
        wire_head_add(&writer, field);
    }
    job->filled += writer.length;
    return writer.length > 0 ? writer.out : NULL;
}

void response_replace(struct channel_job *job, uint16_t status)
{
    struct span body = status == 503 ? SPAN("503 Service Unavailable") : SPAN("500 Internal Server Error");
    struct wire_head_writer writer;
    job->filled = job->published;
    writer.room = channel_job_room(job, &writer.out);
    wire_head_begin(&writer, status, SPAN(""));
    wire_head_add(&writer, (struct field){SPAN("Content-Type"), SPAN("text/plain; charset=utf-8")});
    if (status == 503)
        wire_head_add(&writer, (struct field){SPAN("Retry-After"), SPAN(RETRY_AFTER_SECONDS)});
    if (writer.length > 0 && body.length <= writer.room - writer.length) {
        memcpy(writer.out + writer.length, body.data, body.length);
        job->filled += writer.length + body.length;
    }
}

static void notice_departure(struct request *request)
{
    if (channel_job_client_gone(&request->job))
        PG(connection_status) |= PHP_CONNECTION_ABORTED;
}

static void publish(struct request *request)
{
    struct response *response = &request->response;
    if (response->head != NULL && !response->is_committed) {
        if (response->forced_status != 0)
            wire_head_replace_status(response->head, response->forced_status);
        response->is_committed = true;
    }
    channel_job_publish(&request->job);
    notice_departure(request);
    deadline_check_client(request);
}

/* Returns false if the request was cancelled first. */
static bool drain(struct request *request)
{
    publish(request);
    while (!channel_job_is_drained(&request->job)) {
        if (scheduler_wait_for_bell() == WAIT_CANCELLED)
            return false;
    }
    return true;
}

void response_send_head(struct request *request)
{
    struct response *response = &request->response;
    if (response->head != NULL || response->is_finished || response->is_broken)
        return;
    struct wire_head head = final_status();
    response->head = encode_head(&request->job, head, &response->is_stream);
    if (response->head == NULL && request->job.published > 0 && drain(request))
        response->head = encode_head(&request->job, head, &response->is_stream);
    if (response->head == NULL) {
        log_error("The response headers are too large", request_id_field(),
                  LOG_NUMBER("max_bytes", CHANNEL_SLOT_BYTES - request->job.output_offset));
        response->is_broken = true;
    }
}

bool response_send_interim(struct request *request, uint16_t status)
{
    bool is_stream = false;
    struct response *response = &request->response;
    return response->head == NULL && !response->is_finished &&
           encode_head(&request->job, (struct wire_head){.status = status}, &is_stream) != NULL && drain(request);
}

void response_write(struct request *request, struct span bytes)
{
    struct response *response = &request->response;
    if (response->is_finished || response->head == NULL)
        return;
    notice_departure(request);
    while (bytes.length > 0 && !response->is_broken) {
        char *out;
        size_t length = MIN(channel_job_room(&request->job, &out), bytes.length);
        memcpy(out, bytes.data, length);
        request->job.filled += length;
        bytes = (struct span){bytes.data + length, bytes.length - length};
        request->job.is_unflushed |= bytes.length > 0 && !response->is_committed;
        if (bytes.length > 0 && !drain(request))
            response->is_broken = true;
    }
}

void response_flush(struct request *request)
{
    if (request->response.is_finished)
        return;
    sapi_send_headers();
    request->job.is_unflushed = false;
    /* A header callback may have finished the response, and one that is to become a 503 must stay replaceable. */
    if (!request->response.is_finished && (request->response.is_committed || !request->outcome.was_cancelled))
        publish(request);
    if (request->response.is_stream)
        connections_yield();
}

void response_fail(struct request *request, uint16_t status)
{
    if (request->response.head != NULL) {
        if (request->response.forced_status == 0)
            request->response.forced_status = status;
        return;
    }
    if (SG(headers_sent))
        return;
    sapi_header_op(SAPI_HEADER_SET_STATUS, (void *)(uintptr_t)status); // NOLINT(performance-no-int-to-ptr)
    sapi_header_op(SAPI_HEADER_DELETE, &(sapi_header_line){.line = "Status", .line_len = strlen("Status")});
}

void response_end(struct request *request)
{
    struct response *response = &request->response;
    enum channel_ending ending = request->outcome.ending;
    if (response->is_finished)
        return;
    response->is_finished = true;

    if (response->is_committed) {
        if (response->is_broken || (request->outcome.was_cancelled && !response->is_stream))
            ending = CHANNEL_CUT_SHORT;
    } else if (request->outcome.was_cancelled) {
        response_replace(&request->job, 503);
    } else if (response->head == NULL) {
        response_replace(&request->job, 500);
    } else if (response->forced_status != 0) {
        wire_head_replace_status(response->head, response->forced_status);
    }
    channel_job_end(&request->job, ending);
}
