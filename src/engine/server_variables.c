#include "engine/server_variables.h"

#include "base/version.h"
#include "engine/compat/libphp.h"

#include <ext/standard/url.h>

#include <unistd.h>

/* Room for a browser's headers, so that the copy need not grow. */
#define USUAL_HEADER_COUNT 16
#define HEADER_KEY_PLACES 128

enum variable {
    METHOD,
    URI,
    QUERY,
    PROTOCOL,
    SCHEME,
    SERVER_NAME,
    SERVER_PORT,
    SERVER_ADDRESS,
    REMOTE_ADDRESS,
    REMOTE_PORT,
    SELF,
    TIME,
    TIME_FLOAT,
    VARIABLE_COUNT,
};

static const char *const variable_names[VARIABLE_COUNT] = {
    "REQUEST_METHOD", "REQUEST_URI",  "QUERY_STRING",       "SERVER_PROTOCOL", "REQUEST_SCHEME",
    "SERVER_NAME",    "SERVER_PORT",  "SERVER_ADDR",        "REMOTE_ADDR",     "REMOTE_PORT",
    "PHP_SELF",       "REQUEST_TIME", "REQUEST_TIME_FLOAT",
};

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

/* Constant once built, and made of strings that are never counted, so that threads can share it. */
static struct {
    zend_array environment;
    zend_array common; /* what the bootstrap has too */
    zend_array request;
    uint32_t places[VARIABLE_COUNT];
    zend_string *script_name;
    zend_string *protocols[3];
    zend_string *schemes[2];
    zend_string *get;
    struct header_key header_keys[HEADER_KEY_PLACES]; /* a hash table, with open addressing */
} template;

/* What the last request had in the variables that seldom change. In classic mode the heap does not last for that. */
static WORKER_LOCAL zend_string *recent[VARIABLE_COUNT];

static zval *put(zend_array *array, struct span name, struct span value)
{
    zval text;
    ZVAL_INTERNED_STR(&text, libphp_permanent_string(value));
    return zend_symtable_update(array, libphp_permanent_string(name), &text);
}

static void put_environment(zend_array *array)
{
    for (char **entry = environ; *entry != NULL; entry++) {
        const char *equals = strchr(*entry, '=');
        if (equals != NULL && equals != *entry)
            put(array, (struct span){*entry, (size_t)(equals - *entry)}, span_of(equals + 1));
    }
}

static struct span script_name(void)
{
    const char *entry = engine.setup.entry_file;
    size_t root_length = strlen(engine.setup.document_root);
    if (root_length == 1 || entry[0] == '\0')
        return span_of(entry);
    bool is_in_root = strncmp(entry, engine.setup.document_root, root_length) == 0 && entry[root_length] == '/';
    return span_of(is_in_root ? entry + root_length : strrchr(entry, '/'));
}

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
        struct header_key *entry = &template.header_keys[place % HEADER_KEY_PLACES];
        if (entry->key == NULL || span_equals_folded(name, entry->name))
            return entry;
    }
}

static void make_header_keys(void)
{
    for (size_t i = 0; i < ARRAY_LENGTH(usual_headers); i++) {
        char key[64];
        struct span name = span_of(usual_headers[i]);
        *find_header_key(name) =
            (struct header_key){name, libphp_permanent_string((struct span){key, spell_key(key, name)})};
    }
}

void server_variables_startup(void)
{
    char software[64];
    (void)snprintf(software, sizeof(software), "Yoke/%s", yoke_version);
    zend_hash_init(&template.common, 0, NULL, NULL, true);
    zend_hash_init(&template.environment, 0, NULL, NULL, true);
    put_environment(&template.environment);
    zend_hash_copy(&template.common, &template.environment, NULL);
    put(&template.common, SPAN("SERVER_SOFTWARE"), span_of(software));
    put(&template.common, SPAN("GATEWAY_INTERFACE"), SPAN("CGI/1.1"));
    put(&template.common, SPAN("DOCUMENT_ROOT"), span_of(engine.setup.document_root));
    put(&template.common, SPAN("SCRIPT_FILENAME"), span_of(engine.setup.entry_file));

    zend_array *request = &template.request;
    zend_hash_init(request, template.common.nNumUsed + VARIABLE_COUNT + USUAL_HEADER_COUNT, NULL, NULL, true);
    zend_hash_real_init_mixed(request);
    zend_hash_copy(request, &template.common, NULL);
    template.script_name = Z_STR_P(put(request, SPAN("SCRIPT_NAME"), script_name()));
    put(request, SPAN("DOCUMENT_URI"), script_name());
    for (size_t i = 0; i < VARIABLE_COUNT; i++)
        template.places[i] = (uint32_t)((Bucket *)put(request, span_of(variable_names[i]), SPAN("")) - request->arData);
    /* This is what lets zend_array_dup() copy it in one piece. */
    GC_ADD_FLAGS(request, IS_ARRAY_IMMUTABLE);

    template.protocols[WIRE_HTTP_1_0] = libphp_permanent_string(SPAN("HTTP/1.0"));
    template.protocols[WIRE_HTTP_1_1] = libphp_permanent_string(SPAN("HTTP/1.1"));
    template.protocols[WIRE_HTTP_2] = libphp_permanent_string(SPAN("HTTP/2"));
    template.schemes[false] = libphp_permanent_string(SPAN("http"));
    template.schemes[true] = libphp_permanent_string(SPAN("https"));
    template.get = libphp_permanent_string(SPAN("GET"));
    make_header_keys();
}

void server_variables_forget(void)
{
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        if (recent[i] != NULL)
            zend_string_release(recent[i]);
        recent[i] = NULL;
    }
}

bool server_variables_is_inherited(const char *name, size_t length)
{
    return zend_hash_str_exists(&template.environment, name, length);
}

void server_variables_for_bootstrap(zval *array)
{
    static const char *const placeholders[][2] = {
        {"SCRIPT_NAME", "/"},
        {"PHP_SELF", "/"},
        {"REQUEST_METHOD", "GET"},
        {"REQUEST_URI", "/"},
        {"QUERY_STRING", ""},
        {"SERVER_PORT", "80"},
        {"SERVER_PROTOCOL", "HTTP/1.1"},
        {"SERVER_NAME", "localhost"},
        {"REMOTE_ADDR", "127.0.0.1"},
        {"REMOTE_PORT", "0"},
    };
    zend_hash_copy(Z_ARRVAL_P(array), &template.common, NULL);
    for (size_t i = 0; i < ARRAY_LENGTH(placeholders); i++)
        add_assoc_string(array, placeholders[i][0], placeholders[i][1]);
}

static zval *variable(zend_array *array, enum variable which)
{
    return &array->arData[template.places[which]].val;
}

static void set_text(zend_array *array, enum variable which, struct span text)
{
    ZVAL_STRINGL_FAST(variable(array, which), text.data, text.length);
}

static void set_steady_text(zend_array *array, enum variable which, struct span text)
{
    zend_string *last = recent[which];
    if (last != NULL && span_equals(text, (struct span){ZSTR_VAL(last), ZSTR_LEN(last)})) {
        ZVAL_STR_COPY(variable(array, which), last);
        return;
    }
    set_text(array, which, text);
    if (worker.is_classic)
        return;
    recent[which] = zend_string_copy(Z_STR_P(variable(array, which)));
    if (last != NULL)
        zend_string_release(last);
}

static void add_text(zend_array *array, const char *name, zend_string *text)
{
    zval value;
    ZVAL_STR(&value, text);
    zend_hash_str_update(array, name, strlen(name), &value);
}

static void set_server_name(zend_array *array, struct span authority, bool is_secure)
{
    const char *colon = memrchr(authority.data, ':', authority.length);
    struct span host = authority;
    struct span port = is_secure ? SPAN("443") : SPAN("80");
    if (colon != NULL && authority.data[authority.length - 1] != ']') {
        host.length = (size_t)(colon - authority.data);
        if (host.length + 1 < authority.length)
            port = (struct span){colon + 1, authority.length - host.length - 1};
    }
    set_steady_text(array, SERVER_NAME, host.length > 0 ? host : SPAN("localhost"));
    set_steady_text(array, SERVER_PORT, port);
}

/* There is a PATH_INFO only when the URL spells out the script, as in /index.php/en. */
static void set_self(zend_array *array, struct span path)
{
    struct span script = {ZSTR_VAL(template.script_name), ZSTR_LEN(template.script_name)};
    if (path.length <= script.length || path.data[script.length] != '/' ||
        memcmp(path.data, script.data, script.length) != 0) {
        ZVAL_INTERNED_STR(variable(array, SELF), template.script_name);
        return;
    }
    zend_string *info = zend_string_init(path.data + script.length, path.length - script.length, false);
    ZSTR_LEN(info) = php_raw_url_decode(ZSTR_VAL(info), ZSTR_LEN(info));
    ZVAL_NEW_STR(variable(array, SELF),
                 zend_string_concat2(script.data, script.length, ZSTR_VAL(info), ZSTR_LEN(info)));
    add_text(array, "PATH_INFO", info);
}

/* In classic mode the gateway has chosen the script. Returns its absolute path. */
static char *set_script(zend_array *array, const struct request *request)
{
    struct span name = request->http.texts[WIRE_SCRIPT_NAME];
    struct span info = request->http.texts[WIRE_PATH_INFO];
    char *path = engine.setup.entry_file;
    if (name.length > 0) {
        struct span root = span_of(strcmp(engine.setup.document_root, "/") != 0 ? engine.setup.document_root : "");
        zend_string *file = zend_string_concat2(root.data, root.length, name.data, name.length);
        path = ZSTR_VAL(file);
        add_text(array, "SCRIPT_FILENAME", file);
        add_text(array, "SCRIPT_NAME", zend_string_init(name.data, name.length, false));
        add_text(array, "DOCUMENT_URI", zend_string_init(name.data, name.length, false));
    } else {
        name = (struct span){ZSTR_VAL(template.script_name), ZSTR_LEN(template.script_name)};
    }
    ZVAL_NEW_STR(variable(array, SELF), zend_string_concat2(name.data, name.length, info.data, info.length));
    if (info.length > 0)
        add_text(array, "PATH_INFO", zend_string_init(info.data, info.length, false));
    return path;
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

static void add_headers(zend_array *array, const struct request *request, struct server_inputs *inputs)
{
    struct field field;
    for (struct wire_fields fields = request->fields; wire_fields_next(&fields, &field) > 0;) {
        zend_string *key = key_of_header(field.name);
        if (key == NULL)
            continue;
        char *value = add_header(array, template.request.nNumUsed, key, field);
        if (span_equals_folded(field.name, SPAN("content-type")))
            inputs->content_type = value;
        else if (span_equals_folded(field.name, SPAN("cookie")))
            inputs->cookies = value;
        else if (span_equals_folded(field.name, SPAN("authorization")))
            inputs->authorization = value;
    }
    if (request->http.facts.has_body)
        add_text(array, "CONTENT_LENGTH", zend_ulong_to_str(request->http.facts.body_length));
}

zend_array *server_variables_build(const struct request *request, struct server_inputs *inputs)
{
    const struct wire_request_facts *facts = &request->http.facts;
    const struct span *texts = request->http.texts;
    struct span target = texts[WIRE_TARGET];
    struct span path = {target.data, strcspn(target.data, "?")};
    size_t query_start = MIN(path.length + 1, target.length);
    *inputs = (struct server_inputs){.query = (char *)target.data + query_start};

    zend_array *array = zend_array_dup(&template.request);
    if (span_equals(texts[WIRE_METHOD], SPAN("GET")))
        ZVAL_INTERNED_STR(variable(array, METHOD), template.get);
    else
        set_text(array, METHOD, texts[WIRE_METHOD]);
    set_text(array, URI, target);
    set_text(array, QUERY, (struct span){inputs->query, target.length - query_start});
    ZVAL_INTERNED_STR(variable(array, PROTOCOL), template.protocols[facts->protocol]);
    ZVAL_INTERNED_STR(variable(array, SCHEME), template.schemes[facts->is_secure]);
    set_server_name(array, texts[WIRE_AUTHORITY], facts->is_secure);
    set_steady_text(array, SERVER_ADDRESS, texts[WIRE_LOCAL_ADDRESS]);
    set_steady_text(array, REMOTE_ADDRESS, texts[WIRE_REMOTE_ADDRESS]);
    ZVAL_STR(variable(array, REMOTE_PORT), zend_long_to_str(facts->remote_port));
    ZVAL_LONG(variable(array, TIME), (zend_long)request->start_time);
    ZVAL_DOUBLE(variable(array, TIME_FLOAT), request->start_time);
    if (worker.is_classic)
        inputs->script = set_script(array, request);
    else
        set_self(array, path);
    if (facts->is_secure)
        add_text(array, "HTTPS", ZSTR_INIT_LITERAL("on", false));
    add_headers(array, request, inputs);
    return array;
}

/* As FPM spells them: a capital at the start of each word. */
static zend_string *header_name(struct span name)
{
    zend_string *key = zend_string_init(name.data, name.length, false);
    for (size_t i = 0; i < name.length; i++)
        ZSTR_VAL(key)
    [i] = i == 0 || name.data[i - 1] == '-' ? (char)zend_toupper_ascii(name.data[i]) : ascii_lower(name.data[i]);
    return key;
}

zend_array *server_variables_headers(const struct request *request)
{
    zend_array *headers = zend_new_array(USUAL_HEADER_COUNT);
    zend_hash_real_init_mixed(headers);
    struct field field;
    for (struct wire_fields fields = request->fields; wire_fields_next(&fields, &field) > 0;) {
        if (is_passed_on(field.name))
            add_header(headers, 0, header_name(field.name), field);
    }
    if (request->http.facts.has_body)
        add_text(headers, "Content-Length", zend_ulong_to_str(request->http.facts.body_length));
    /* A name that is all digits must be an integer key. */
    zend_array *normalised = zend_proptable_to_symtable(headers, false);
    zend_array_release(headers);
    return normalised;
}
