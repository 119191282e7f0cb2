#include "engine/state/keep.h"

#include "engine/state/state.h"

static bool next_item(const char **rest, struct span *item)
{
    *rest += strspn(*rest, ",");
    *item = (struct span){*rest, strcspn(*rest, ",")};
    *rest += item->length;
    return item->length > 0;
}

static bool matches(struct span item, struct span name)
{
    bool is_prefix = item.length > 1 && item.data[item.length - 1] == '*';
    size_t length = item.length - is_prefix;
    return (is_prefix ? name.length >= length : name.length == length) &&
           zend_binary_strcasecmp(item.data, length, name.data, length) == 0;
}

static bool is_listed(struct span name)
{
    struct span item;
    for (const char *rest = engine.setup.worker.keep; next_item(&rest, &item);) {
        if (matches(item, name))
            return true;
    }
    return false;
}

bool keep_includes(struct span name)
{
    /* The name of a callback and the callback are of no use apart. */
    static const char *const twins[][2] = {{"session_handler", "session.save_handler"},
                                           {"assertion", "assert.callback"}};
    if (engine.setup.worker.keep[0] == '\0')
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(twins); i++) {
        if (matches(span_of(twins[i][0]), name) || matches(span_of(twins[i][1]), name))
            return is_listed(span_of(twins[i][0])) || is_listed(span_of(twins[i][1]));
    }
    return is_listed(name);
}

static bool is_known(struct span item)
{
    for (size_t i = 0; i < state_table_length; i++) {
        if (state_table[i]->is_keepable && matches(item, span_of(state_table[i]->name)))
            return true;
    }
    zend_string *name;
    ZEND_HASH_MAP_FOREACH_STR_KEY(EG(ini_directives), name)
    {
        if (matches(item, span_of_string(name)))
            return true;
    }
    ZEND_HASH_FOREACH_END();
    return false;
}

void keep_check(void)
{
    struct span item;
    for (const char *rest = engine.setup.worker.keep; next_item(&rest, &item);) {
        if (is_known(item))
            continue;
        char kinds[512] = "";
        for (size_t i = 0; i < state_table_length; i++) {
            if (state_table[i]->is_keepable) {
                strlcat(kinds, state_table[i]->name, sizeof(kinds));
                strlcat(kinds, ", ", sizeof(kinds));
            }
        }
        engine_refuse_to_start(
            "WORKER_KEEP names \"%.*s\", which is neither a kind of state nor an ini setting of this "
            "PHP. Allowed: %sand ini names such as session.save_path or session.*",
            (int)item.length, item.data, kinds);
    }
}
