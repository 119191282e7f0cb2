/* The variables that output_add_rewrite_var() and session.use_trans_sid add to links. */
#include "engine/state/kinds.h"

#include <ext/standard/basic_functions.h>
#include <zend_smart_str.h>

/* The table of tags after this part belongs to an ini setting. */
#define OWN_BYTES offsetof(url_adapt_state_ex_t, tags)

struct saved {
    url_adapt_state_ex_t *rewriters[2];
};

static url_adapt_state_ex_t *rewriter(size_t which)
{
    return which == 0 ? &BG(url_adapt_session_ex) : &BG(url_adapt_output_ex);
}

static void reset(url_adapt_state_ex_t *state)
{
    int type = state->type;
    memset(state, 0, OWN_BYTES);
    state->type = type;
}

/* They are large and hardly ever used, so they are moved only then and are not cells. */
static void suspend(void *room)
{
    struct saved *saved = room;
    for (size_t i = 0; i < 2; i++) {
        saved->rewriters[i] = NULL;
        if (rewriter(i)->active) {
            saved->rewriters[i] = memcpy(emalloc(OWN_BYTES), rewriter(i), OWN_BYTES);
            reset(rewriter(i));
        }
    }
}

static void resume(void *room)
{
    struct saved *saved = room;
    for (size_t i = 0; i < 2; i++) {
        if (saved->rewriters[i] != NULL) {
            memcpy(rewriter(i), saved->rewriters[i], OWN_BYTES);
            efree(saved->rewriters[i]);
        }
    }
}

static void end(void)
{
    for (size_t i = 0; i < 2; i++) {
        url_adapt_state_ex_t *state = rewriter(i);
        if (!state->active)
            continue;
        smart_str *texts[] = {&state->tag,    &state->arg,      &state->val,     &state->buf,
                              &state->result, &state->form_app, &state->url_app, &state->attr_val};
        for (size_t text = 0; text < ARRAY_LENGTH(texts); text++)
            smart_str_free(texts[text]);
        reset(state);
    }
}

static bool adopt(void)
{
    end();
    return true;
}

const struct state_kind state_url_rewriter = {
    .name = "url_rewriter",
    .saved_size = sizeof(struct saved),
    .adopt = adopt,
    .suspend = suspend,
    .resume = resume,
    .end = end,
};
