/* What a handler can ask about its request, and how it parks. */
#include "base/clock.h"
#include "engine/api/api.h"
#include "engine/api/signatures.h"
#include "engine/connections/connection.h"
#include "engine/request_headers.h"
#include "engine/scheduler.h"
#include "engine/state/kinds.h"

static ZEND_FUNCTION(oxphp_request_id)
{
    ZEND_PARSE_PARAMETERS_NONE();
    if (request_with_client() == NULL)
        RETURN_EMPTY_STRING();
    RETURN_STRINGL(current_request->http.texts[WIRE_ID].data, current_request->http.texts[WIRE_ID].length);
}

static ZEND_FUNCTION(getallheaders)
{
    ZEND_PARSE_PARAMETERS_NONE();
    if (request_with_client() == NULL)
        RETURN_EMPTY_ARRAY();
    RETURN_ARR(request_headers_by_name(current_request));
}

static ZEND_FUNCTION(context)
{
    ZEND_PARSE_PARAMETERS_NONE();
    if (worker.stage == WORKER_ABSENT)
        object_init(return_value);
    else
        RETURN_OBJ_COPY(context_object());
}

static void park_for(uint64_t microseconds)
{
    connections_yield();
    if (worker.stage != WORKER_ABSENT)
        scheduler_sleep(clock_after(scheduler_read_clock(), microseconds, NS_PER_US), WAIT_OVERLAPPING);
    else
        usleep((useconds_t)MIN(microseconds, UINT_MAX));
}

static ZEND_FUNCTION(oxphp_sleep)
{
    double seconds;
    ZEND_PARSE_PARAMETERS_START(1, 1)
    Z_PARAM_DOUBLE(seconds)
    ZEND_PARSE_PARAMETERS_END();
    if (seconds > 0)
        park_for(seconds < 1e12 ? (uint64_t)(seconds * 1e6) + 1 : UINT64_MAX);
}

static ZEND_FUNCTION(oxphp_usleep)
{
    zend_long microseconds;
    ZEND_PARSE_PARAMETERS_START(1, 1)
    Z_PARAM_LONG(microseconds)
    ZEND_PARSE_PARAMETERS_END();
    if (microseconds > 0)
        park_for((uint64_t)microseconds);
}

// clang-format off
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(sleep_signature, 0, 1, IS_VOID, 0)
    ZEND_ARG_TYPE_INFO(0, seconds, IS_DOUBLE, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(usleep_signature, 0, 1, IS_VOID, 0)
    ZEND_ARG_TYPE_INFO(0, microseconds, IS_LONG, 0)
ZEND_END_ARG_INFO()
ZEND_BEGIN_ARG_WITH_RETURN_OBJ_INFO_EX(context_signature, 0, 0, stdClass, 0)
ZEND_END_ARG_INFO()

const zend_function_entry api_request_functions[] = {
    ZEND_FE(oxphp_request_id, returns_string)
    ZEND_FE(getallheaders, returns_array)
    ZEND_FALIAS(apache_request_headers, getallheaders, returns_array)
    ZEND_FE(oxphp_sleep, sleep_signature)
    ZEND_FE(oxphp_usleep, usleep_signature)
    ZEND_NS_FE("Yoke", context, context_signature)
    ZEND_FE_END
};
// clang-format on
