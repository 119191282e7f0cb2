/* All compressing is done on libuv's thread pool, so no level and no size can hold up an event loop. */
#include "gateway/request.h"

#include <stdlib.h>

/* With this much waiting for the pool, sending a body as it is gets it there sooner. */
#define MAX_BACKLOG_BYTES ((size_t)8 * 1024 * 1024)
/* What a job costs at the least, in bytes of input. */
#define JOB_OVERHEAD_BYTES 8192

struct job {
    uv_work_t work;
    struct loop *loop;
    struct content *original;
    enum coding coding;
    struct content *result;
    bool has_failed;
};

/* The head of a response that waits for its body. Its texts follow its fields. */
struct held_head {
    struct list link;
    struct request *request;
    size_t gathered; /* what it adds to the backlog */
    struct http_response head;
    struct field fields[];
};

/* A strong tag stands for one sequence of bytes, and ranges would count in the wrong one. */
static void send_compressed(struct request *request, struct http_response head, struct content *content)
{
    struct loop *loop = request->loop;
    struct buffer weak_tag = {0};
    size_t count = 0;
    for (size_t i = 0; i < head.field_count; i++) {
        struct field field = head.fields[i];
        if (span_equals_folded(field.name, SPAN("accept-ranges")))
            continue;
        if (span_equals_folded(field.name, SPAN("etag")) && (field.value.length == 0 || field.value.data[0] != 'W')) {
            if (weak_tag.data != NULL || buffer_append(&weak_tag, SPAN("W/")) < 0 ||
                buffer_append(&weak_tag, field.value) < 0)
                continue;
            field.value = buffer_bytes(&weak_tag);
        }
        loop->fields[count++] = field;
    }
    loop->fields[count++] = (struct field){SPAN("Content-Encoding"), coding_name(request->coding)};
    if (head.has_body) {
        counter_add(&loop->stats.compressed_responses, 1);
        counter_add(&loop->stats.compression_bytes_saved, head.length - content->size);
    }
    head.fields = loop->fields;
    head.field_count = count;
    head.length = content->size;
    reply_send_content(request, &head, content, 0);
    buffer_release(&weak_tag);
}

static void send_best(struct request *request, const struct http_response *head, struct content *original)
{
    struct content *smaller = original->copies[request->coding].content;
    if (smaller != NULL)
        send_compressed(request, *head, smaller);
    else
        reply_send_content(request, head, original, 0);
}

static void run_job(uv_work_t *work)
{
    struct job *job = CONTAINER_OF(work, struct job, work);
    const struct content *original = job->original;
    size_t size = original->size;
    char *scratch = malloc(original->is_in_memory ? size : 2 * size);
    job->has_failed =
        scratch == NULL || (!original->is_in_memory && content_read(original, scratch + size, 0, size) < 0);
    if (!job->has_failed) {
        struct span input = {original->is_in_memory ? original->bytes : scratch + size, size};
        int level = (int)job->loop->gateway->config->compression_levels[job->coding];
        size_t length = coding_compress(job->coding, level, input, scratch, size - 1);
        if (length > 0 && (job->result = content_create(length)) != NULL)
            memcpy(job->result->bytes, scratch, length);
    }
    free(scratch);
}

static void finish_job(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = CONTAINER_OF(work, struct job, work);
    struct content_copy *copy = &job->original->copies[job->coding];
    job->loop->compression_backlog -= job->original->size + JOB_OVERHEAD_BYTES;
    copy->content = job->result;
    copy->progress = job->has_failed ? CONTENT_UNTRIED : CONTENT_TRIED;
    while (!list_is_empty(&copy->waiting)) {
        struct held_head *held = CONTAINER_OF(copy->waiting.next, struct held_head, link);
        struct request *request = held->request;
        send_best(request, &held->head, job->original);
        compress_forget(request);
        request_settle(request);
    }
    content_end_reading(job->original);
    free(job);
}

static bool has_capacity(const struct loop *loop)
{
    return loop->compression_backlog < MAX_BACKLOG_BYTES;
}

static void start_job(struct loop *loop, struct content *original, enum coding coding)
{
    struct job *job = has_capacity(loop) ? malloc(sizeof(*job)) : NULL;
    if (job == NULL)
        return;
    *job = (struct job){.loop = loop, .original = original, .coding = coding};
    content_begin_reading(original);
    original->copies[coding].progress = CONTENT_COMPRESSING;
    loop->compression_backlog += original->size + JOB_OVERHEAD_BYTES;
    uv_queue_work(&loop->uv, &job->work, run_job, finish_job);
}

static struct span copy_text(char **out, struct span text)
{
    struct span copy = {*out, text.length};
    if (text.length > 0)
        *out = mempcpy(*out, text.data, text.length);
    return copy;
}

static struct held_head *hold(struct request *request, const struct http_response *head)
{
    size_t size = sizeof(struct held_head) + head->reason.length;
    for (size_t i = 0; i < head->field_count; i++)
        size += sizeof(struct field) + head->fields[i].name.length + head->fields[i].value.length;
    struct held_head *held = malloc(size);
    if (held == NULL)
        return NULL;
    *held = (struct held_head){.request = request, .head = *head};
    char *texts = (char *)(held->fields + head->field_count);
    held->head.fields = held->fields;
    held->head.reason = copy_text(&texts, head->reason);
    for (size_t i = 0; i < head->field_count; i++) {
        held->fields[i].name = copy_text(&texts, head->fields[i].name);
        held->fields[i].value = copy_text(&texts, head->fields[i].value);
    }
    list_init(&held->link);
    request->held_head = held;
    return held;
}

void compress_forget(struct request *request)
{
    if (request->held_head == NULL)
        return;
    request->loop->compression_backlog -= request->held_head->gathered;
    list_remove(&request->held_head->link);
    free(request->held_head);
    request->held_head = NULL;
}

void compress_send(struct request *request, const struct http_response *head, struct content *content)
{
    struct content_copy *copy = &content->copies[request->coding];
    if (copy->progress == CONTENT_UNTRIED)
        start_job(request->loop, content, request->coding);
    if (copy->progress != CONTENT_COMPRESSING || hold(request, head) == NULL) {
        send_best(request, head, content);
        return;
    }
    list_append(&copy->waiting, &request->held_head->link);
    request->phase = REQUEST_ENDED;
}

bool compress_is_on(const struct config *config)
{
    const uint64_t *levels = config->compression_levels;
    return levels[CODING_ZSTD] > 0 || levels[CODING_BROTLI] > 0 || levels[CODING_GZIP] > 0;
}

static bool is_eligible(const struct http_response *head, uint64_t size, bool *varies)
{
    bool suits = false;
    for (size_t i = 0; i < head->field_count; i++) {
        struct field field = head->fields[i];
        if (span_equals_folded(field.name, SPAN("content-type")))
            suits = coding_suits(field.value, size);
        else if (span_equals_folded(field.name, SPAN("vary")))
            *varies |= http_list_has(field.value, SPAN("accept-encoding")) || http_list_has(field.value, SPAN("*"));
        else if (span_equals_folded(field.name, SPAN("content-encoding")) ||
                 span_equals_folded(field.name, SPAN("content-range")) ||
                 span_equals_folded(field.name, SPAN("content-digest")) ||
                 (span_equals_folded(field.name, SPAN("cache-control")) &&
                  http_list_has(field.value, SPAN("no-transform"))))
            return false;
    }
    return suits && head->status != 206;
}

/* The spool never holds all of a declared length, so that there is always a last byte for reply_send() to end on. */
static bool gather_more(struct request *request, struct span bytes)
{
    struct loop *loop = request->loop;
    struct held_head *held = request->held_head;
    uint64_t size = held->gathered + bytes.length;
    if (size > CODING_MOST_BYTES || size >= held->head.length || !has_capacity(loop) ||
        spool_append(&request->response, &loop->gateway->response_limits, bytes) < 0)
        return false;
    held->gathered = size;
    loop->compression_backlog += bytes.length;
    return true;
}

/* Room for PHP's whole output, which counts as the spool would until the response is over. NULL if there is none. */
static struct content *claim_content(struct request *request, size_t size)
{
    struct spool_limits *limits = &request->loop->gateway->response_limits;
    struct content *content = spool_may_hold(limits, size) ? content_create(size) : NULL;
    if (content != NULL) {
        request->held_bytes += size;
        atomic_fetch_add(&limits->held_bytes, size);
    }
    return content;
}

static bool finish_gathering(struct request *request, struct span last)
{
    struct held_head *held = request->held_head;
    uint64_t size = held->gathered + last.length;
    bool is_as_declared = held->head.length == HTTP_LENGTH_UNKNOWN || held->head.length == size;
    struct content *content = is_as_declared && size <= CODING_MOST_BYTES ? claim_content(request, size) : NULL;
    if (content == NULL)
        return false;
    memcpy(content->bytes + held->gathered, last.data, last.length);
    int error = spool_read(&request->response, content->bytes, held->gathered);
    if (error < 0) {
        request_warn_of_spool(request, "Cannot read a spooled response", error);
        reply_error(request, 500, NULL);
    } else {
        request->loop->compression_backlog -= held->gathered;
        request->held_head = NULL;
        held->head.length = size;
        compress_send(request, &held->head, content);
        free(held);
    }
    content_release(content);
    return true;
}

bool compress_gather(struct request *request, struct span bytes, enum reply_end end, bool is_unflushed)
{
    if (end == REPLY_WHOLE ? finish_gathering(request, bytes) : is_unflushed && gather_more(request, bytes))
        return true;
    reply_send_spooled(request, &request->held_head->head);
    compress_forget(request);
    return false;
}

static bool begin_gathering(struct request *request, const struct http_response *head, struct span bytes)
{
    if (hold(request, head) == NULL || !gather_more(request, bytes)) {
        compress_forget(request);
        return false;
    }
    request->phase = REQUEST_GATHERING;
    return true;
}

bool compress_take_over(struct request *request, struct http_response *head, struct span bytes, bool is_whole)
{
    struct loop *loop = request->loop;
    bool varies = false;
    uint64_t size = head->length != HTTP_LENGTH_UNKNOWN ? head->length : bytes.length;
    if (size < CODING_LEAST_BYTES || !head->has_body || !compress_is_on(loop->gateway->config) ||
        !is_eligible(head, size, &varies))
        return false;
    if (!varies)
        loop->fields[head->field_count++] = (struct field){SPAN("Vary"), SPAN("Accept-Encoding")};
    if (request->coding == CODING_NONE || !has_capacity(loop))
        return false;
    if (!is_whole)
        return begin_gathering(request, head, bytes);
    struct content *content = claim_content(request, bytes.length);
    if (content == NULL)
        return false;
    memcpy(content->bytes, bytes.data, bytes.length);
    compress_send(request, head, content);
    content_release(content);
    return true;
}
