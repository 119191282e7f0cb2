/* cURL's handles. libcurl closes a connection whose transfer was cut short by itself, and has no transactions. */
#include "engine/connections/clients.h"
#include "engine/connections/handles.h"

/* The marks count what is set up and not yet done: an easy handle's options, or a multi handle's transfers. */
static enum connection_status status(struct connection *connection)
{
    const zend_object *root = handles_root(connection);
    if (root == NULL)
        return CONNECTION_CLOSED;
    /* Its next user would finish them and be told of their replies. A library would wait for ever for one removed. */
    if (connection->marks > 0 && zend_string_equals_literal(root->ce->name, "CurlMultiHandle"))
        return CONNECTION_MID_EXCHANGE;
    return connection->marks > 0 ? CONNECTION_ENGAGED : CONNECTION_IDLE;
}

static void observe(struct connection *connection, zend_execute_data *call, zval *result)
{
    switch (call_wrapped(call)->role) {
    case ROLE_SEND:
        connection->marks |= 1;
        break;
    case ROLE_BEGIN:
        if (Z_TYPE_P(result) == IS_LONG && Z_LVAL_P(result) == 0)
            connection->marks = (connection->marks & ~1U) + 2;
        break;
    case ROLE_END:
        connection->marks -= connection->marks >= 2 ? 2 : 0;
        break;
    case ROLE_READ_ALL:
        connection->marks &= ~1U;
        break;
    case ROLE_DESTRUCT:
        connection->marks = 0;
        break;
    case ROLE_CLOSE:
        /* Nothing of the request's is left in it. Libraries that keep spare handles reset them as they put them by. */
        if (connection->marks < 2 && connection->calls == 0)
            connection_release(connection);
        break;
    default:
        break;
    }
}

const struct client client_curl = {
    .name = "cURL",
    .module = "curl",
    .roots = {"curlhandle", "curlmultihandle"},
    .rules =
        (const struct role_rule[]){
            {"curl_setopt*", ROLE_SEND},
            {"curl_exec", ROLE_READ_ALL},
            {"curl_multi_add_handle", ROLE_BEGIN},
            {"curl_multi_remove_handle", ROLE_END},
            {"curl_multi_close", ROLE_DESTRUCT},
            {"curl_reset", ROLE_CLOSE},
            {0},
        },
    .is_curl = true,
    .status = status,
    .observe = observe,
};
