#include "engine/compat/heap.h"

#include "engine/engine.h"

#include <sys/mman.h>

/* How the private zend_mm_heap begins. */
struct heap_start {
    int use_custom_heap;
    zend_mm_storage *storage;
};

static void *map_block(zend_mm_storage *storage, size_t size, size_t alignment)
{
    char *area = mmap(NULL, size + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)area & (alignment - 1);
    if (lead > 0)
        munmap(area, lead);
    munmap(area + lead + size, alignment - lead);
    if (size > ZEND_MM_CHUNK_SIZE)
        madvise(area + lead, size, MADV_HUGEPAGE);
    return area + lead;
}

static void unmap_block(zend_mm_storage *storage, void *block, size_t size)
{
    munmap(block, size);
}

static bool resize_block(zend_mm_storage *storage, void *block, size_t old_size, size_t new_size)
{
    return mremap(block, old_size, new_size, 0) != MAP_FAILED;
}

void heap_prepare_worker(void)
{
    static zend_mm_storage storage = {.handlers = {map_block, unmap_block, resize_block, resize_block}};
    struct heap_start *heap = (struct heap_start *)zend_mm_get_heap();
    if (!is_zend_mm() || heap->storage != NULL)
        return;
    heap->storage = &storage;
    if (zend_mm_get_storage(zend_mm_get_heap()) != &storage)
        heap->storage = NULL;
}
