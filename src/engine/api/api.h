/* The functions and classes that PHP code calls. php/stubs declares the same for tools, and a test compares them. */
#pragma once

#include "engine/engine.h"

extern zend_module_entry api_module;

extern const zend_function_entry api_worker_functions[];
extern const zend_function_entry api_adapter_functions[];
extern const zend_function_entry api_async_functions[];
extern const zend_function_entry api_request_functions[];
extern const zend_function_entry api_response_functions[];

void api_register_worker_classes(void);
void api_register_pool_classes(void);

/* In the host, before PHP moves to a script's folder. */
void api_note_working_directory(void);

/* After the PHP request that owned the object behind Worker::current(). */
void api_forget_worker_instance(void);
