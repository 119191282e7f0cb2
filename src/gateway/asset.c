#include "gateway/request.h"

#include "gateway/files/conditions.h"

#define MAX_FIELDS (REPLY_OWN_FIELDS + REPLY_GUARD_FIELDS + 7)
#define NUMBERED_TEXT_BYTES (32 + 3 * HTTP_NUMBER_MAX_LENGTH)

struct answer {
    struct http_response head;
    struct field fields[MAX_FIELDS];
    char cache_control[NUMBERED_TEXT_BYTES];
    char content_range[NUMBERED_TEXT_BYTES];
};

static void add(struct answer *answer, struct span name, struct span value)
{
    answer->fields[answer->head.field_count++] = (struct field){name, value};
}

static char *put_number(char *out, struct span before, uint64_t number)
{
    return http_number_format(mempcpy(out, before.data, before.length), number, 10);
}

static struct span text_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

/* Without "no-cache" a browser would guess a lifetime. A page gets none, since it names the versions of the rest. */
static struct span cache_control_of(const struct config *config, const struct file *file, char *out)
{
    if (config->static_max_age == 0 || span_equals(file->type, SPAN("text/html")))
        return SPAN("no-cache");
    return text_between(out, put_number(out, SPAN("public, max-age="), config->static_max_age));
}

static struct span content_range_of(uint16_t status, struct range range, uint64_t size, char *out)
{
    if (status == 416)
        return text_between(out, put_number(out, SPAN("bytes */"), size));
    char *end = put_number(put_number(out, SPAN("bytes "), range.start), SPAN("-"), range.start + range.length - 1);
    return text_between(out, put_number(end, SPAN("/"), size));
}

static void describe(struct answer *answer, const struct request *request, const struct file *file, struct range range)
{
    const struct config *config = request->loop->gateway->config;
    uint16_t status = answer->head.status;
    bool is_weak = status == 304 && request->coding != CODING_NONE;
    reply_add_own_fields(request, answer->fields);
    answer->head.fields = answer->fields;
    answer->head.field_count = reply_add_guards(request, status, answer->fields, REPLY_OWN_FIELDS);
    add(answer, SPAN("ETag"), is_weak ? span_of(file->weak_tag) : file->tag);
    add(answer, SPAN("Last-Modified"), (struct span){file->modified_text, HTTP_DATE_LENGTH});
    add(answer, SPAN("Cache-Control"), cache_control_of(config, file, answer->cache_control));
    if (file->is_compressible && compress_is_on(config))
        add(answer, SPAN("Vary"), SPAN("Accept-Encoding"));
    if (status == 304)
        return;
    add(answer, SPAN("Content-Type"), file->type);
    add(answer, SPAN("Accept-Ranges"), SPAN("bytes"));
    if (status == 206)
        add(answer, SPAN("Content-Range"), content_range_of(status, range, file->content->size, answer->content_range));
}

void asset_send(struct request *request, const struct http_request *head, struct file *file)
{
    struct loop *loop = request->loop;
    if (!request->is_head && !span_equals(head->method, SPAN("GET"))) {
        reply_status(request, 405, &(struct field){SPAN("Allow"), SPAN("GET, HEAD")});
        return;
    }
    const uint64_t *levels = loop->gateway->config->compression_levels;
    request->coding = file->is_compressible ? coding_choose(head, levels, CODING_BROTLI) : CODING_NONE;

    struct answer answer;
    struct validators validators = {file->tag, request->coding != CODING_NONE, file->modified};
    struct range range = {0, file->content->size};
    uint16_t status = conditions_check(head, &validators);
    if (status == 200 && request->coding == CODING_NONE)
        status = conditions_choose_range(head, &validators, file->content->size, &range);
    if (status == 412 || status == 416) {
        struct field field = {SPAN("Content-Range"), content_range_of(416, range, range.length, answer.content_range)};
        reply_status(request, status, status == 416 ? &field : NULL);
        return;
    }

    answer.head = (struct http_response){
        .status = status,
        .length = status == 304 ? HTTP_LENGTH_UNKNOWN : range.length,
        .has_body = status != 304 && !request->is_head,
    };
    describe(&answer, request, file, range);
    if (status == 200 && request->coding != CODING_NONE) {
        compress_send(request, &answer.head, file->content);
        file_cache_weigh(&loop->router.files, file);
    } else {
        reply_send_content(request, &answer.head, file->content, range.start);
    }
}

void asset_redirect_to_folder(struct request *request, const struct http_request *head)
{
    /* A browser would take what follows two slashes, or a slash and a backslash, for another host. */
    struct span target = head->target;
    while (target.length > 0 && target.data[0] == '/')
        target = span_after(target, 1);
    bool has_backslash = target.length > 0 && target.data[0] == '\\';
    target = span_after(target, has_backslash);
    const char *query = memchr(target.data, '?', target.length);
    size_t path_length = query != NULL ? (size_t)(query - target.data) : target.length;

    char *location = request->loop->scratch;
    char *end = mempcpy(stpcpy(location, has_backslash ? "/%5C" : "/"), target.data, path_length);
    *end++ = '/';
    end = mempcpy(end, target.data + path_length, target.length - path_length);
    bool keeps_method = !request->is_head && !span_equals(head->method, SPAN("GET"));
    reply_status(request, keeps_method ? 308 : 301, &(struct field){SPAN("Location"), text_between(location, end)});
}
