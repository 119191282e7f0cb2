/*
 * A request's way through the gateway, whatever protocol it came by. Private to this folder.
 *
 *   request.c  takes in the head, and owns the record
 *   body.c     stores the body, if there is room
 *   asset.c    answers with a static file, if files/router.c finds one
 *   queue.c    or else puts it before the workers, and takes it back if none comes
 *   relay.c    reads what the worker writes
 *   compress.c holds a whole response back while it is compressed
 *   reply.c    gets a response to the client, the worker's or the gateway's own
 *   report.c   the id, the counters and the access log
 *
 * The record lives while it has a stream or a slot. Only request_settle() frees it, so whoever starts work on a
 * request calls that last.
 */
#pragma once

#include "gateway/loop.h"

#define REQUEST_ID_MAX_LENGTH 64
/* Logged and counted for a client that left before its answer. It is never sent. */
#define REQUEST_STATUS_CLIENT_GONE 499

enum request_phase {
    REQUEST_RECEIVING,
    REQUEST_WAITING,   /* for the head of the response */
    REQUEST_GATHERING, /* its head is held and its body spooled, in the hope of compressing the whole */
    REQUEST_SENDING,
    REQUEST_ENDED, /* all of the response is with the stream, in the spool or in `content` */
    REQUEST_CUT,   /* likewise, but it is not whole */
};

struct request {
    struct loop *loop;
    struct list link;
    struct http_stream *stream; /* NULL once it is over */
    enum request_phase phase;
    uint64_t begun_ns;
    uint16_t status; /* 0 until the response begins */
    bool is_head;
    bool has_hung_up;
    bool is_reported;
    bool is_body_surplus;

    struct channel_exchange exchange;
    bool has_slot;
    struct list queue_link;
    uint64_t queued_ms;

    struct spool body;     /* what is not in the slot yet */
    struct spool response; /* what the stream has not taken yet */
    uint64_t response_left;
    struct content *content; /* in place of the spool: the rest is `response_left` bytes from `content_offset` */
    uint64_t content_offset;
    enum coding coding; /* for the response, if that is worth compressing */
    struct held_head *held_head;
    size_t held_bytes; /* of PHP's output, kept in memory to be sent compressed */

    uint8_t id_length;
    char id[REQUEST_ID_MAX_LENGTH];
    struct buffer head; /* encoded, and only if the body or the access log needs it later */
};

extern const struct http_events request_events;

void request_settle(struct request *request);
void request_free_spares(struct loop *loop);
void request_free_all(struct loop *loop);

/* The stream is over before its time. */
void request_lose_stream(struct request *request);

/* Warns of a spool's error, though not of every one. */
void request_warn_of_spool(const struct request *request, const char *message, int error);
void request_warn_of_storage(const struct request *request, const char *message, const char *cause);

static inline struct span request_id(const struct request *request)
{
    return (struct span){request->id, request->id_length};
}

void body_limits_init(struct gateway *gateway);

/* For a body that is yet to come, and for each piece of it. Both answer 503 if there is no room. */
void body_expect(struct request *request, uint64_t length);
bool body_store(struct request *request, struct span bytes);

/* Queues a request whose body is `body` followed by its spool, or else answers it. */
void queue_submit(struct request *request, const struct wire_request *head, const struct field *fields,
                  size_t field_count, struct span body);

/* Its client has hung up, or its stream is lost. */
void queue_notice_departure(struct request *request);

/* Wakes workers and refuses what has waited too long. Returns the loop's time by which to call it again. */
uint64_t queue_run(struct loop *loop);

/* While the queue is closed, requests are turned away with the reason. */
bool queue_is_closed(const struct gateway *gateway);
void queue_turn_away(struct request *request);
void queue_turn_all_away(struct loop *loop);

void queue_release_slot(struct request *request);

/* Moves as much of the spooled body into the slot as is wanted there. */
int relay_feed_body(struct request *request);
void relay_take_news(struct request *request);
void relay_lose_worker(struct request *request, bool is_overdue);

/* How many fields the gateway puts in every final head. */
#define REPLY_OWN_FIELDS 2
/* And how many it may add to guard browsers. */
#define REPLY_GUARD_FIELDS 3

enum reply_end {
    REPLY_OPEN,
    REPLY_WHOLE,
    REPLY_BROKEN,
};

/* Fills in the first REPLY_OWN_FIELDS fields of a final head. */
void reply_add_own_fields(const struct request *request, struct field *fields);

/* Appends nosniff and FRAME_OPTIONS, where the `count` fields leave them unsaid. Returns the new count. */
size_t reply_add_guards(const struct request *request, uint16_t status, struct field *fields, size_t count);

/*
 * Sends or spools the next bytes, after `head` if they are the first. Returns how many it has dealt with, and heeds
 * `end` only if that is all. The others are to be offered again once the stream is writable.
 */
size_t reply_send(struct request *request, const struct http_response *head, struct span bytes, enum reply_end end);

/* Begins a response whose first bytes are in the spool already. */
void reply_send_spooled(struct request *request, const struct http_response *head);

/* Sends a whole response, whose body is `head->length` bytes of `content` from `offset`. */
void reply_send_content(struct request *request, const struct http_response *head, struct content *content,
                        uint64_t offset);

/* Goes on with the spool or the content. */
void reply_resume(struct request *request);

/* Answers in plain text: `text`, or if that is NULL, the status and its reason. Cuts a response that has begun. */
void reply_error(struct request *request, uint16_t status, const char *text);

/* An everyday answer such as 404, after which the connection stays open. `field` may be NULL. */
void reply_status(struct request *request, uint16_t status, const struct field *field);

void asset_send(struct request *request, const struct http_request *head, struct file *file);
void asset_redirect_to_folder(struct request *request, const struct http_request *head);

bool compress_is_on(const struct config *config);

/* As reply_send_content() for all of `content`, in the request's coding if that makes it smaller. */
void compress_send(struct request *request, const struct http_response *head, struct content *content);

/*
 * For a response of PHP's that is whole or else unflushed, and whose fields are the loop's. Returns true if it has seen
 * to the head and these bytes. It may add Vary either way.
 */
bool compress_take_over(struct request *request, struct http_response *head, struct span bytes, bool is_whole);

/* Likewise for the next bytes, while gathering. After false, the response has begun to go out as it is. */
bool compress_gather(struct request *request, struct span bytes, enum reply_end end, bool is_unflushed);
void compress_forget(struct request *request);

void report_begin(struct request *request, const struct http_request *head);

/* The request has its answer, or will never get one. */
void report_answer(struct request *request, uint16_t status);

/* Acts once. */
void report_end(struct request *request);
