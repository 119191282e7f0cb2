#include "engine/server_variables.h"

#include "base/version.h"
#include "engine/compat/libphp.h"

#include <ext/standard/url.h>

#include <unistd.h>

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
    return span_of(entry[0] == '\0' ? entry : engine_path_below_root(entry) ?: strrchr(entry, '/'));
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
    zend_hash_init(request, template.common.nNumUsed + VARIABLE_COUNT + REQUEST_HEADERS_USUAL_COUNT, NULL, NULL, true);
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
    request_headers_startup();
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
    if (last != NULL && span_equals(text, span_of_string(last))) {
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
    struct span script = span_of_string(template.script_name);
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
        struct span root = engine_root_prefix();
        zend_string *file = zend_string_concat2(root.data, root.length, name.data, name.length);
        path = ZSTR_VAL(file);
        add_text(array, "SCRIPT_FILENAME", file);
        add_text(array, "SCRIPT_NAME", zend_string_init(name.data, name.length, false));
        add_text(array, "DOCUMENT_URI", zend_string_init(name.data, name.length, false));
    } else {
        name = span_of_string(template.script_name);
    }
    ZVAL_NEW_STR(variable(array, SELF), zend_string_concat2(name.data, name.length, info.data, info.length));
    if (info.length > 0)
        add_text(array, "PATH_INFO", zend_string_init(info.data, info.length, false));
    return path;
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
    inputs->headers = request_headers_add(array, template.request.nNumUsed, request);
    return array;
}
