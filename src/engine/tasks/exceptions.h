/* The classes of OxPHP\Async. */
#pragma once

#include "engine/engine.h"

extern zend_class_entry *async_exception_class;

/* From MINIT. */
void async_register_exceptions(void);

__attribute__((format(printf, 1, 2))) void async_throw(const char *format, ...);

/* Makes an AsyncException without throwing it. */
void async_exception_create(zval *exception, struct span message);

/* These two take over `message`. The arrays are borrowed, and those of a timeout may be NULL. */
void async_throw_timeout(zend_string *message, zval *errors_by_id, zval *cancelled_ids);
void async_throw_aggregate(zend_string *message, zval *errors_by_id);
