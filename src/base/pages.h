/* A large block is fresh from the kernel each time, and faulting it in by small pages costs more than filling it. */
#pragma once

#include <stddef.h>

/* As malloc(), but a large block asks for huge pages. */
void *pages_allocate(size_t size);
