/* Makes the running code exit from wherever it was interrupted, which PHP's unwinder does not expect. */
#pragma once

#include <stdbool.h>

/* Returns false, having done nothing, if unwinding from this instruction would touch memory that is not set up. */
bool unwind_throw_exit(void);

/* The same for an exception of the caller's, which must be thrown next. */
bool unwind_prepare(void);
