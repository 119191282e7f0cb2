#include "base/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

void *pages_allocate(size_t size)
{
    if (size < HUGE_PAGE_BYTES)
        return malloc(size);
    size = roundup(size, HUGE_PAGE_BYTES);
    void *block = aligned_alloc(HUGE_PAGE_BYTES, size);
    if (block != NULL)
        madvise(block, size, MADV_HUGEPAGE);
    return block;
}
