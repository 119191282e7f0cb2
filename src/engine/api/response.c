/* Streams, early responses and Early Hints. */
#include "engine/response.h"
#include "engine/api/api.h"
#include "engine/api/signatures.h"
#include "engine/state/kinds.h"

#include <SAPI.h>
#include <ext/standard/head.h>

/* The running request, while its response is still open. */
static struct request *responding_request(void)
{
    struct request *request = request_with_client();
    return request != NULL && !request->response.is_finished ? request : NULL;
}

static ZEND_FUNCTION(oxphp_finish_request)
{
    ZEND_PARSE_PARAMETERS_NONE();
    struct request *request = responding_request();
    if (request == NULL)
        RETURN_FALSE;
    php_output_end_all();
    php_header();
    sapi_keep_body();
    response_end(request);
    counter_set(&worker.vitals->running_slot, 0);
    PG(connection_status) &= ~PHP_CONNECTION_ABORTED;
    RETURN_TRUE;
}

static ZEND_FUNCTION(oxphp_is_streaming)
{
    ZEND_PARSE_PARAMETERS_NONE();
    RETURN_BOOL(request_with_client() != NULL && response_is_stream(current_request));
}

static ZEND_FUNCTION(oxphp_stream_start)
{
    ZEND_PARSE_PARAMETERS_NONE();
    struct request *request = responding_request();
    if (request != NULL)
        request->response.is_stream = true;
    RETURN_BOOL(request != NULL);
}

static ZEND_FUNCTION(oxphp_stream_flush)
{
    ZEND_PARSE_PARAMETERS_NONE();
    struct request *request = responding_request();
    if (request == NULL)
        RETURN_FALSE;
    request->response.is_stream = true;
    if (OG(running) == NULL)
        php_output_flush_all();
    response_flush(request);
    RETURN_TRUE;
}

static ZEND_FUNCTION(headers_send)
{
    zend_long status = 200;
    ZEND_PARSE_PARAMETERS_START(0, 1)
    Z_PARAM_OPTIONAL
    Z_PARAM_LONG(status)
    ZEND_PARSE_PARAMETERS_END();
    /* 100 is the gateway's to send, and 101 would hand the connection over. */
    if (status < 102 || status > 999) {
        zend_argument_value_error(1, "must be between 102 and 999");
        RETURN_THROWS();
    }
    struct request *request = responding_request();
    if (request == NULL || SG(headers_sent))
        RETURN_LONG(0);
    if (status < 200)
        RETURN_LONG(response_send_interim(request, (uint16_t)status) ? status : 0);
    sapi_header_op(SAPI_HEADER_SET_STATUS, (void *)(intptr_t)status); // NOLINT(performance-no-int-to-ptr)
    response_flush(request);
    RETURN_LONG(status);
}

// clang-format off
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(headers_send_signature, 0, 0, IS_LONG, 0)
    ZEND_ARG_TYPE_INFO_WITH_DEFAULT_VALUE(0, status, IS_LONG, 0, "200")
ZEND_END_ARG_INFO()

const zend_function_entry api_response_functions[] = {
    ZEND_FE(oxphp_finish_request, returns_bool)
    ZEND_FALIAS(fastcgi_finish_request, oxphp_finish_request, returns_bool)
    ZEND_FE(oxphp_is_streaming, returns_bool)
    ZEND_FE(oxphp_stream_start, returns_bool)
    ZEND_FE(oxphp_stream_flush, returns_bool)
    ZEND_FE(headers_send, headers_send_signature)
    ZEND_FE_END
};
// clang-format on
