#include "config/value.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "config/trust.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#define WHITE_SPACE " \t\r\n\v\f"
#define SIZE_UNITS "KMG"

static void *field_of(const struct setting *setting, const struct config *config)
{
    return (char *)config + setting->offset;
}

char *value_trim(const char *text)
{
    if (!text)
        return NULL;
    text += strspn(text, WHITE_SPACE);
    size_t length = strlen(text);
    while (length > 0 && strchr(WHITE_SPACE, text[length - 1]))
        length--;
    return length > 0 ? memory_require(strndup(text, length)) : NULL;
}

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(words[i], text) == 0)
            return i;
    }
    return -EINVAL;
}

int value_parse_switch(const char *text, bool *value)
{
    int index = find_word((const char *const[]){"false", "true", "0", "1", "off", "on", "no", "yes", NULL}, text);
    if (index < 0)
        return index;
    *value = index % 2;
    return 0;
}

char *value_join_path(const char *folder, const char *path)
{
    char *joined = memory_format("%s/%s", path[0] == '/' ? "" : folder, path);
    char *end = joined;
    for (const char *segment = joined; *(segment += strspn(segment, "/"));) {
        size_t length = strcspn(segment, "/");
        if (length != 1 || segment[0] != '.') {
            *end++ = '/';
            memmove(end, segment, length);
            end += length;
        }
        segment += length;
    }
    end[end == joined] = '\0';
    return joined;
}

/* Reads digits, and moves past them and the white space around them. A number too large becomes UINT64_MAX. */
static bool take_number(const char **text, uint64_t *value)
{
    *text += strspn(*text, WHITE_SPACE);
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    *value = strtoull(*text, &end, 10);
    *text = end + strspn(end, WHITE_SPACE);
    return true;
}

/* Takes "", "B", and each unit as "K", "KB" or "KiB". Returns the power of two. */
static int parse_unit(const char *text)
{
    const char *unit = *text ? strchr(SIZE_UNITS, toupper((unsigned char)*text)) : NULL;
    if (!unit)
        return find_word((const char *const[]){"", "b", NULL}, text) < 0 ? -EINVAL : 0;
    if (find_word((const char *const[]){"", "b", "ib", NULL}, text + 1) < 0)
        return -EINVAL;
    return 10 * (int)(unit - SIZE_UNITS + 1);
}

static int parse_number(const struct setting *setting, const char *text, uint64_t *field)
{
    uint64_t value;
    if (!take_number(&text, &value))
        return -EINVAL;
    int shift = setting->kind == SETTING_SIZE ? parse_unit(text) : *text ? -EINVAL : 0;
    if (shift < 0 || value > setting->most >> shift || value << shift < setting->least)
        return -EINVAL;
    /* Presets are stored first, so the default is there already. */
    if (value > 0 || !setting->zero_is_default)
        *field = value << shift;
    return 0;
}

static int parse_duration(const struct setting *setting, const char *text, uint64_t *field)
{
    static const uint64_t unit_seconds[] = {1, 1, 60, 3600, 86400, 604800, 31536000};
    uint64_t count = 0;
    bool is_on = true;
    value_parse_switch(text, &is_on);
    if (is_on && !take_number(&text, &count))
        return -EINVAL;
    int unit = is_on ? find_word((const char *const[]){"", "s", "m", "h", "d", "w", "y", NULL}, text) : 0;
    if (unit < 0 || count > setting->most / unit_seconds[unit])
        return -EINVAL;
    *field = count * unit_seconds[unit];
    return 0;
}

static int parse_pool(const struct setting *setting, const char *text, struct config *config)
{
    uint64_t least;
    if (!take_number(&text, &least))
        return -EINVAL;
    uint64_t most = least;
    bool is_range = *text == ':';
    text += is_range;
    if ((is_range && !take_number(&text, &most)) || *text)
        return -EINVAL;
    if (least > setting->most || most > setting->most || (most > 0 && least > most))
        return -EINVAL;
    config->workers_min = least;
    config->workers_max = most;
    config->workers_are_default = !is_range && least == 0;
    return 0;
}

/* Items in lower case with one comma between them, however they were separated. */
static char *tidy_list(const char *text)
{
    char *list = memory_require(strdup(text));
    char *end = list;
    while (*(text += strspn(text, "," WHITE_SPACE))) {
        if (end > list)
            *end++ = ',';
        for (size_t left = strcspn(text, "," WHITE_SPACE); left > 0; left--)
            *end++ = ascii_lower(*text++);
    }
    *end = '\0';
    return list;
}

static int parse_names(const struct setting *setting, const char *text, char *field)
{
    char *list = tidy_list(text);
    size_t length = strspn(list, "abcdefghijklmnopqrstuvwxyz0123456789_.-,*");
    bool is_valid = !list[length] && length < setting->most;
    if (is_valid)
        memcpy(field, list, length + 1);
    free(list);
    return is_valid ? 0 : -EINVAL;
}

int value_parse_codings(const char *list)
{
    bool is_on = strcmp(list, "none") != 0;
    value_parse_switch(list, &is_on);
    char *copy = memory_format("%s", list);
    int codings = 0;
    for (char *rest = copy, *name; is_on && codings >= 0 && (name = strsep(&rest, ",")) != NULL;) {
        int coding = find_word((const char *const[]){"zstd", "br", "gzip", "brotli", NULL}, name);
        codings = coding < 0 ? coding : codings | 1 << (coding == CODING_COUNT ? CODING_BROTLI : coding);
    }
    free(copy);
    return codings;
}

static bool is_valid_list(enum setting_kind kind, const char *list)
{
    if (kind == SETTING_NETWORKS)
        return address_list_contains(list, NULL) >= 0;
    if (kind == SETTING_CODINGS)
        return value_parse_codings(list) >= 0;
    struct trust_list trusted;
    int error = trust_list_parse(&trusted, list);
    trust_list_free(&trusted);
    return error == 0;
}

static int parse_words(const struct setting *setting, const char *text, uint32_t *field)
{
    char *list = tidy_list(text);
    char *rest = list;
    int64_t chosen = 0;
    for (const char *item; chosen >= 0 && (item = strtok_r(rest, ",", &rest));) {
        bool is_all = strcmp(item, "all") == 0;
        if (!is_all && value_parse_switch(item, &is_all) < 0)
            chosen = find_word(setting->words, item) < 0 ? -EINVAL : chosen | 1 << find_word(setting->words, item);
        for (int i = 0; is_all && setting->words[i]; i++)
            chosen |= 1 << i;
    }
    free(list);
    if (chosen >= 0)
        *field = (uint32_t)chosen;
    return chosen < 0 ? -EINVAL : 0;
}

/* As in the php command: no value means 1, and one that starts with punctuation, such as a path, is quoted.
 * So is one that php.ini's syntax would reject or cut short. */
static char *add_ini_line(const char *lines, const char *text)
{
    int name_length = (int)strcspn(text, "=");
    if (name_length == 0 || strpbrk(text, "\r\n"))
        return NULL;
    const char *value = text[name_length] ? text + name_length + 1 : "1";
    value += strspn(value, WHITE_SPACE);
    bool is_expression = isalnum((unsigned char)*value) && !strpbrk(value, "=;");
    const char *quote = is_expression || strchr("\"'", *value) ? "" : "\"";
    return memory_format("%s%.*s=%s%s%s\n", lines ? lines : "", name_length, text, quote, value, quote);
}

static char *parse_text(const struct setting *setting, const char *text, const struct config *config)
{
    switch (setting->kind) {
    case SETTING_PATH:
        return value_join_path(config->working_directory, text);
    case SETTING_ADDRESS:
        return address_parse(&(struct address){0}, text, ADDRESS_INTERNAL_HOST) < 0 ? NULL : memory_format("%s", text);
    case SETTING_NETWORKS:
    case SETTING_PROXIES:
    case SETTING_CODINGS: {
        char *list = tidy_list(text);
        if (is_valid_list(setting->kind, list))
            return list;
        free(list);
        return NULL;
    }
    case SETTING_INI:
        return add_ini_line(*(char **)field_of(setting, config), text);
    default:
        return memory_format("%s", text);
    }
}

int value_parse(const struct setting *setting, const char *text, struct config *config)
{
    void *field = field_of(setting, config);
    switch (setting->kind) {
    case SETTING_SWITCH:
        return value_parse_switch(text, field);
    case SETTING_NUMBER:
    case SETTING_SIZE:
        return parse_number(setting, text, field);
    case SETTING_DURATION:
        return parse_duration(setting, text, field);
    case SETTING_WORD: {
        int index = find_word(setting->words, text);
        if (index < 0)
            return index;
        *(int *)field = index;
        return 0;
    }
    case SETTING_WORDS:
        return parse_words(setting, text, field);
    case SETTING_POOL:
        return parse_pool(setting, text, config);
    case SETTING_NAMES:
        return parse_names(setting, text, field);
    default: {
        char *parsed = parse_text(setting, text, config);
        if (!parsed)
            return -EINVAL;
        value_free(setting, config);
        *(char **)field = parsed;
        return 0;
    }
    }
}

void value_reset(const struct setting *setting, struct config *config)
{
    if (setting->preset)
        value_parse(setting, setting->preset, config);
    else if (setting->kind == SETTING_NUMBER || setting->kind == SETTING_SIZE)
        *(uint64_t *)field_of(setting, config) = CONFIG_UNSET;
    else if (setting->kind == SETTING_POOL)
        parse_pool(setting, "0", config);
}

void value_free(const struct setting *setting, struct config *config)
{
    if (setting_holds_text(setting)) {
        char **field = field_of(setting, config);
        free(*field);
        *field = NULL;
    }
}

static void print_size(FILE *out, uint64_t size)
{
    int units = 0;
    for (; size > 0 && size % 1024 == 0 && SIZE_UNITS[units]; size /= 1024)
        units++;
    fprintf(out, "%" PRIu64 "%.*s", size, units > 0, &SIZE_UNITS[units > 0 ? units - 1 : 0]);
}

static void print_allowed(FILE *out, const struct setting *setting)
{
    static const char *const by_kind[] = {
        [SETTING_SWITCH] = "true or false (also 1 or 0, on or off, yes or no)",
        [SETTING_TEXT] = "any text",
        [SETTING_PATH] = "a path",
        [SETTING_ADDRESS] = "HOST:PORT with a known host, [IPV6]:PORT, :PORT, or unix:PATH of up to 107 bytes",
        [SETTING_NETWORKS] = "IP addresses and CIDR ranges, separated by commas",
        [SETTING_PROXIES] = "IP addresses, CIDR ranges, private, cloudflare and unix, separated by commas",
        [SETTING_CODINGS] = "any of br, zstd and gzip, separated by commas, or off",
        [SETTING_DURATION] = "off, or up to ten years, in seconds or with s, m, h, d, w or y",
        [SETTING_INI] = "NAME or NAME=VALUE, on one line",
    };
    switch (setting->kind) {
    case SETTING_NUMBER:
        fprintf(out, "a whole number from %" PRIu64 " to %" PRIu64, setting->least, setting->most);
        break;
    case SETTING_SIZE:
        fputs("a size from ", out);
        print_size(out, setting->least);
        fputs(" to ", out);
        print_size(out, setting->most);
        fputs(", in bytes or with K, M or G", out);
        break;
    case SETTING_WORDS:
        fputs("all, true, false, or a list with commas of ", out);
        __attribute__((fallthrough));
    case SETTING_WORD:
        for (const char *const *word = setting->words; *word; word++)
            fprintf(out, "%s%s", word == setting->words ? "" : word[1] ? ", " : " or ", *word);
        break;
    case SETTING_POOL:
        fprintf(out, "N, or MIN:MAX with MIN no larger than MAX, up to %" PRIu64, setting->most);
        break;
    case SETTING_NAMES:
        fprintf(out, "names separated by commas, up to %" PRIu64 " bytes", setting->most - 1);
        break;
    default:
        fputs(by_kind[setting->kind], out);
    }
    if (setting->zero_is_default)
        fputs("; 0 means the default", out);
}

char *value_allowed(const struct setting *setting)
{
    char *text;
    size_t length;
    FILE *out = memory_require(open_memstream(&text, &length));
    print_allowed(out, setting);
    fclose(out);
    return text;
}

static json_t *text_to_json(const char *text)
{
    if (!text)
        return json_null();
    char *printable = utf8_printable(text, "");
    json_t *json = json_string(printable);
    free(printable);
    return json;
}

json_t *value_to_json(const struct setting *setting, const struct config *config)
{
    const void *field = field_of(setting, config);
    switch (setting->kind) {
    case SETTING_SWITCH:
        return json_boolean(*(const bool *)field);
    case SETTING_NUMBER:
    case SETTING_DURATION:
    case SETTING_SIZE: {
        uint64_t number = *(const uint64_t *)field;
        return number == CONFIG_UNSET ? json_null() : json_integer((json_int_t)number);
    }
    case SETTING_WORD:
        return json_string(setting->words[*(const int *)field]);
    case SETTING_WORDS: {
        json_t *chosen = json_array();
        for (int i = 0; setting->words[i]; i++) {
            if (*(const uint32_t *)field >> i & 1)
                json_array_append_new(chosen, json_string(setting->words[i]));
        }
        return chosen;
    }
    case SETTING_POOL:
        if (config->workers_min < config->workers_max)
            return json_sprintf("%" PRIu64 ":%" PRIu64, config->workers_min, config->workers_max);
        return json_sprintf("%" PRIu64 "%s", config->workers_max, config->workers_are_default ? " (auto)" : "");
    case SETTING_NAMES:
        return text_to_json(field);
    default:
        return text_to_json(*(const char *const *)field);
    }
}
