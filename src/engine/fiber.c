#include "engine/fiber.h"

#include "engine/compat/libphp.h"

#include <zend_exceptions.h>

#include <sys/mman.h>

/* As large as the main script's. It is mapped, not on PHP's heap, so only the part in use costs anything. */
#define VM_PAGE_BYTES ((size_t)256 * 1024)
#define IDLE_FIBERS_ALWAYS_KEPT 16

static WORKER_LOCAL struct {
    struct fiber_role role;
    zend_fiber_context *scheduler;
    struct fiber *idle;
    size_t idle_count;
    size_t fewest_idle; /* since the last trim */
} pool;

static WORKER_LOCAL zend_function bottom_function = {.type = ZEND_INTERNAL_FUNCTION};

static size_t vm_page_offset(void)
{
    return ZEND_MM_ALIGNED_SIZE_EX(pool.role.size, sizeof(zval));
}

static void switch_to(zend_fiber_context *context)
{
    zend_fiber_transfer transfer = {.context = context};
    ZVAL_NULL(&transfer.value);
    zend_fiber_switch_context(&transfer);
}

static void empty_vm_stack(struct fiber *fiber)
{
    EG(vm_stack) = fiber->vm_stack;
    EG(vm_stack_top) = (zval *)fiber->bottom + ZEND_CALL_FRAME_SLOT;
    EG(vm_stack_end) = fiber->vm_stack->end;
    EG(current_execute_data) = fiber->bottom;
    EG(active_fiber) = NULL;
    EG(jit_trace_num) = 0;
}

void fiber_reset_frames(struct fiber *fiber)
{
    while (EG(vm_stack) != fiber->vm_stack) {
        zend_vm_stack page = EG(vm_stack);
        EG(vm_stack) = page->prev;
        efree(page);
    }
    empty_vm_stack(fiber);
}

static void run_for_ever(zend_fiber_transfer *transfer)
{
    struct fiber *fiber = CONTAINER_OF(EG(current_fiber_context), struct fiber, context);
    empty_vm_stack(fiber);
    EG(vm_stack_page_size) = VM_PAGE_BYTES;
    EG(bailout) = NULL;
    libphp_adopt_fiber_stack(&fiber->context);
    for (;;) {
        pool.role.run(fiber);
        fiber->is_done = true;
        fiber_yield(fiber);
    }
}

static struct fiber *create(void)
{
    size_t size = vm_page_offset() + VM_PAGE_BYTES;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* Neighbouring mappings merge, and a huge page would then make all their untouched parts resident. */
    madvise(memory, size, MADV_NOHUGEPAGE);

    struct fiber *fiber = (struct fiber *)memory;
    /* What this returns differs between versions, but all of them throw when they fail. */
    (void)zend_fiber_init_context(&fiber->context, &pool, run_for_ever, EG(fiber_stack_size));
    if (EG(exception) != NULL) {
        zend_clear_exception();
        munmap(memory, size);
        return NULL;
    }
    fiber->resume_at = &fiber->context;
    fiber->vm_stack = (zend_vm_stack)(memory + vm_page_offset());
    fiber->vm_stack->top = ZEND_VM_STACK_ELEMENTS(fiber->vm_stack);
    fiber->vm_stack->end = (zval *)(memory + size);
    fiber->bottom = (zend_execute_data *)fiber->vm_stack->top;
    fiber->bottom->func = &bottom_function;
    return fiber;
}

static struct fiber *pop_idle(void)
{
    struct fiber *fiber = pool.idle;
    pool.idle = fiber->next_idle;
    pool.idle_count--;
    pool.fewest_idle = MIN(pool.fewest_idle, pool.idle_count);
    return fiber;
}

static void destroy_idle(size_t count)
{
    while (count-- > 0) {
        struct fiber *fiber = pop_idle();
        pool.role.dispose(fiber);
        zend_fiber_destroy_context(&fiber->context);
        munmap(fiber, vm_page_offset() + VM_PAGE_BYTES);
    }
}

void fiber_pool_open(struct fiber_role role)
{
    /* PHP's warnings read the running function's name. */
    bottom_function.common.function_name = ZSTR_EMPTY_ALLOC();
    pool.role = role;
    pool.scheduler = EG(current_fiber_context);
}

void fiber_pool_close(void)
{
    destroy_idle(pool.idle_count);
}

struct fiber *fiber_acquire(void)
{
    struct fiber *fiber = pool.idle != NULL ? pop_idle() : create();
    if (fiber != NULL)
        fiber->is_done = false;
    return fiber;
}

void fiber_release(struct fiber *fiber)
{
    fiber->next_idle = pool.idle;
    pool.idle = fiber;
    pool.idle_count++;
}

size_t fiber_pool_trim(void)
{
    size_t unneeded = pool.fewest_idle > IDLE_FIBERS_ALWAYS_KEPT ? pool.fewest_idle - IDLE_FIBERS_ALWAYS_KEPT : 0;
    destroy_idle(unneeded);
    pool.fewest_idle = pool.idle_count;
    return unneeded;
}

bool fiber_pool_is_large(void)
{
    return pool.idle_count > IDLE_FIBERS_ALWAYS_KEPT;
}

void fiber_enter(struct fiber *fiber)
{
    switch_to(fiber->resume_at);
}

void fiber_yield(struct fiber *fiber)
{
    fiber->resume_at = EG(current_fiber_context);
    switch_to(pool.scheduler);
}

#ifdef __SANITIZE_ADDRESS__
/* At each longjmp the sanitizer would clean a stack that it does not check here, and complain that it is a fiber's. */
void __asan_handle_no_return(void);

LIBC_OVERRIDE void __asan_handle_no_return(void)
{
}
#endif
