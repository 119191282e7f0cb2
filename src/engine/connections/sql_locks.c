#include "engine/connections/sql_locks.h"

#include "engine/connections/clients.h"

enum effect {
    TAKES,
    FREES,
    FREES_ALL,
};

/* What stands around "lock". The first that matches holds. A space stands for any white space. */
static const struct {
    const char *before;
    const char *after;
    enum effect effect;
} phrases[] = {
    {"release_all_", "s", FREES_ALL},
    {"advisory_un", "_all", FREES_ALL},
    {"advisory_un", "", FREES},
    {"release_", "", FREES},
    {"un", " table", FREES},
    {"advisory_", "", TAKES},
    {"get_", "", TAKES},
    {"read ", "", TAKES},
    {"", " table", TAKES},
};

static bool is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Compares outwards from `edge`, which is in the text, to the left if `step` is -1. */
static bool has_beside(const zend_string *text, ptrdiff_t edge, const char *words, int step)
{
    ptrdiff_t count = (ptrdiff_t)strlen(words);
    ptrdiff_t at = edge + step;
    for (ptrdiff_t i = 0; i < count; i++) {
        char wanted = words[step > 0 ? i : count - 1 - i];
        ptrdiff_t from = at;
        while (wanted == ' ' && (size_t)at < ZSTR_LEN(text) && is_space(ZSTR_VAL(text)[at]))
            at += step;
        if (wanted != ' ' && (size_t)at < ZSTR_LEN(text) && zend_tolower_ascii(ZSTR_VAL(text)[at]) == wanted)
            at += step;
        if (at == from)
            return false;
    }
    return true;
}

static void apply(struct connection *connection, enum effect effect)
{
    if (effect == TAKES)
        connection->locks_held++;
    else
        connection->locks_held = effect == FREES && connection->locks_held > 0 ? connection->locks_held - 1 : 0;
    connection->may_hold_locks |= effect == TAKES && current_request != NULL;
    if (current_request == NULL)
        connection->has_bootstraps_lock = connection->locks_held > 0;
}

static void note_word(struct connection *connection, const zend_string *sql, ptrdiff_t last)
{
    if (!has_beside(sql, last, "loc", -1))
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(phrases); i++) {
        if (has_beside(sql, last - 3, phrases[i].before, -1) && has_beside(sql, last, phrases[i].after, 1)) {
            apply(connection, phrases[i].effect);
            return;
        }
    }
}

/* By the word's last letter, which is rare. */
void sql_locks_note(struct connection *connection, const zend_string *sql)
{
    if (sql == NULL)
        return;
    const char *end = ZSTR_VAL(sql) + ZSTR_LEN(sql);
    const char *lower = memchr(ZSTR_VAL(sql), 'k', ZSTR_LEN(sql)) ?: end;
    const char *upper = memchr(ZSTR_VAL(sql), 'K', ZSTR_LEN(sql)) ?: end;
    while (lower != upper) {
        const char **first = lower < upper ? &lower : &upper;
        note_word(connection, sql, *first - ZSTR_VAL(sql));
        *first = memchr(*first + 1, **first, (size_t)(end - *first - 1)) ?: end;
    }
}

void sql_locks_observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    for (uint32_t position = 1; call_wrapped(call)->role == ROLE_SQL && position <= ZEND_CALL_NUM_ARGS(call);
         position++) {
        if (Z_TYPE_P(clients_argument(call, position)) == IS_STRING)
            sql_locks_note(connection, Z_STR_P(clients_argument(call, position)));
    }
}
