/* Signatures that many of the API's functions share: no arguments, and one type of result. */
#pragma once

#include "engine/engine.h"

#define SIGNATURE_RETURNING(name, type)                          \
    ZEND_BEGIN_ARG_WITH_RETURN_TYPE_INFO_EX(name, 0, 0, type, 0) \
    ZEND_END_ARG_INFO()

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-const-variable"
SIGNATURE_RETURNING(returns_array, IS_ARRAY)
SIGNATURE_RETURNING(returns_bool, _IS_BOOL)
SIGNATURE_RETURNING(returns_float, IS_DOUBLE)
SIGNATURE_RETURNING(returns_int, IS_LONG)
SIGNATURE_RETURNING(returns_string, IS_STRING)
SIGNATURE_RETURNING(returns_void, IS_VOID)
#pragma GCC diagnostic pop
