#include "engine/connections/sql_locks.h"

#include "engine/connections/clients.h"

enum effect {
    TAKES,
    FREES,
    FREES_ALL,
};

#define NAMED (1U << SQL_LOCK_NAMED)
#define SHARED (1U << SQL_LOCK_SHARED)
#define TABLES (1U << SQL_LOCK_TABLES)

/* What stands around "lock". The first that matches holds. A space stands for any white space. */
static const struct {
    const char *before;
    const char *after;
    enum effect effect;
    unsigned kinds;
} phrases[] = {
    {"release_all_", "s", FREES_ALL, NAMED},
    {"advisory_un", "_all", FREES_ALL, NAMED | SHARED},
    {"advisory_un", "_shared", FREES, SHARED},
    {"advisory_un", "", FREES, NAMED},
    {"release_", "", FREES, NAMED},
    {"un", " table", FREES_ALL, TABLES},
    {"advisory_", "_shared", TAKES, SHARED},
    {"advisory_", "", TAKES, NAMED},
    {"get_", "", TAKES, NAMED},
    {"read ", "", TAKES, TABLES},
    {"", " table", TAKES, TABLES},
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

bool sql_locks_are_held(const struct connection *connection)
{
    bool is_held = false;
    for (size_t kind = 0; kind < SQL_LOCK_KINDS; kind++)
        is_held |= connection->locks_held[kind] > 0;
    return is_held;
}

static void apply(struct connection *connection, enum effect effect, unsigned kinds)
{
    for (size_t kind = 0; kind < SQL_LOCK_KINDS; kind++) {
        uint32_t *held = &connection->locks_held[kind];
        if (kinds & 1U << kind)
            *held = effect == TAKES ? *held + 1 : effect == FREES && *held > 0 ? *held - 1 : 0;
    }
    connection->may_hold_locks |= effect == TAKES && current_request != NULL;
    if (current_request == NULL)
        connection->has_bootstraps_lock = sql_locks_are_held(connection);
}

static void note_word(struct connection *connection, const zend_string *sql, ptrdiff_t last)
{
    if (!has_beside(sql, last, "loc", -1))
        return;
    for (size_t i = 0; i < ARRAY_LENGTH(phrases); i++) {
        if (has_beside(sql, last - 3, phrases[i].before, -1) && has_beside(sql, last, phrases[i].after, 1)) {
            apply(connection, phrases[i].effect, phrases[i].kinds);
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
