#include "engine/request_headers.h"

#include "engine/compat/libphp.h"

#define HEADER_KEY_PLACES 128

/* The names that browsers, API clients and proxies send. Their keys are made once. */
static const char *const usual_headers[] = {
    "accept",
    "accept-encoding",
    "accept-language",
    "authorization",
    "cache-control",
    "connection",
    "content-type",
    "cookie",
    "dnt",
    "forwarded",
    "host",
    "if-modified-since",
    "if-none-match",
    "origin",
    "pragma",
    "priority",
    "referer",
    "sec-ch-ua",
    "sec-ch-ua-mobile",
    "sec-ch-ua-platform",
    "sec-fetch-dest",
    "sec-fetch-mode",
    "sec-fetch-site",
    "sec-fetch-user",
    "traceparent",
    "upgrade-insecure-requests",
    "user-agent",
    "via",
    "x-csrf-token",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-real-ip",
    "x-request-id",
    "x-requested-with",
};

struct header_key {
    struct span name;
    zend_string *key;
};

/* A hash table with open addressing. Constant once built, so threads share it. */
static struct header_key header_keys[HEADER_KEY_PLACES];

/* `key` has room for "HTTP_" and the name. Returns its length. */
static size_t spell_key(char *key, struct span name)
{
    char *out = span_equals_folded(name, SPAN("content-type")) ? key : mempcpy(key, "HTTP_", strlen("HTTP_"));
    for (size_t i = 0; i < name.length; i++)
        *out++ = name.data[i] == '-' ? '_' : (char)zend_toupper_ascii(name.data[i]);
    return (size_t)(out - key);
}

/* Its place, or the empty one where it would go. A name is never empty. */
static struct header_key *find_header_key(struct span name)
{
    for (size_t place = name.length * 7 + (size_t)(name.data[name.length - 1] & 31) * 5;; place++) {
        struct header_key *entry = &header_keys[place % HEADER_KEY_PLACES];
        if (entry->key == NULL || span_equals_folded(name, entry->name))
            return entry;
    }
}

void request_headers_startup(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(usual_headers); i++) {
        char key[64];
        struct span name = span_of(usual_headers[i]);
        *find_header_key(name) =
            (struct header_key){name, libphp_permanent_string((struct span){key, spell_key(key, name)})};
    }
}

/* A name with other characters could pass for another header once it is in upper case with underscores. */
static bool is_plain_name(struct span name)
{
    for (size_t i = 0; i < name.length; i++) {
        char c = ascii_lower(name.data[i]);
        if (!((c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '-'))
            return false;
    }
    return true;
}

static bool is_passed_on(struct span name)
{
    /* HTTP_PROXY would be taken for the setting of that name. */
    return is_plain_name(name) && !span_equals_folded(name, SPAN("proxy")) &&
           !span_equals_folded(name, SPAN("content-length"));
}

/* NULL for a header that PHP is not to see. */
static zend_string *key_of_header(struct span name)
{
    zend_string *key = find_header_key(name)->key;
    if (key != NULL || !is_passed_on(name))
        return key;
    key = zend_string_alloc(strlen("HTTP_") + name.length, false);
    ZSTR_VAL(key)[spell_key(ZSTR_VAL(key), name)] = '\0';
    return key;
}

/* Joins repeats. Entries before `first_header` are not headers, and are replaced. Takes over the key. */
static char *add_header(zend_array *array, uint32_t first_header, zend_string *key, struct field field)
{
    zval *value = zend_hash_lookup(array, key);
    zend_string_release(key);
    bool is_repeat =
        (Bucket *)value >= array->arData + first_header ? Z_TYPE_P(value) == IS_STRING : Z_REFCOUNTED_P(value);
    if (!is_repeat) {
        ZVAL_STRINGL(value, field.value.data, field.value.length);
    } else if (!span_equals_folded(field.name, SPAN("content-type"))) {
        size_t length = Z_STRLEN_P(value);
        ZVAL_NEW_STR(value, zend_string_extend(Z_STR_P(value), length + 2 + field.value.length, false));
        char *out =
            mempcpy(Z_STRVAL_P(value) + length, span_equals_folded(field.name, SPAN("cookie")) ? "; " : ", ", 2);
        *(char *)mempcpy(out, field.value.data, field.value.length) = '\0';
    }
    return Z_STRVAL_P(value);
}

static void add_length(zend_array *array, struct span name, const struct request *request)
{
    zval length;
    if (!request->http.facts.has_body)
        return;
    ZVAL_STR(&length, zend_ulong_to_str(request->http.facts.body_length));
    zend_hash_str_update(array, name.data, name.length, &length);
}

struct header_inputs request_headers_add(zend_array *array, uint32_t first_header, const struct request *request)
{
    struct header_inputs inputs = {0};
    struct field field;
    for (struct wire_fields fields = request->fields; wire_fields_next(&fields, &field) > 0;) {
        zend_string *key = key_of_header(field.name);
        if (key == NULL)
            continue;
        char *value = add_header(array, first_header, key, field);
        if (span_equals_folded(field.name, SPAN("content-type")))
            inputs.content_type = value;
        else if (span_equals_folded(field.name, SPAN("cookie")))
            inputs.cookies = value;
        else if (span_equals_folded(field.name, SPAN("authorization")))
            inputs.authorization = value;
    }
    add_length(array, SPAN("CONTENT_LENGTH"), request);
    return inputs;
}

/* As FPM spells them: a capital at the start of each word. */
static zend_string *header_name(struct span name)
{
    zend_string *key = zend_string_init(name.data, name.length, false);
    char *out = ZSTR_VAL(key);
    for (size_t i = 0; i < name.length; i++)
        out[i] = i == 0 || name.data[i - 1] == '-' ? (char)zend_toupper_ascii(name.data[i]) : ascii_lower(name.data[i]);
    return key;
}

zend_array *request_headers_by_name(const struct request *request)
{
    zend_array *headers = zend_new_array(REQUEST_HEADERS_USUAL_COUNT);
    zend_hash_real_init_mixed(headers);
    struct field field;
    for (struct wire_fields fields = request->fields; wire_fields_next(&fields, &field) > 0;) {
        if (is_passed_on(field.name))
            add_header(headers, 0, header_name(field.name), field);
    }
    add_length(headers, SPAN("Content-Length"), request);
    /* A name that is all digits must be an integer key. */
    zend_array *normalised = zend_proptable_to_symtable(headers, false);
    zend_array_release(headers);
    return normalised;
}
