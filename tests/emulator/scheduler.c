// Runs a CUDA grid on one x86-64 thread: one block at a time, with one fiber per CUDA thread.
//
// A fiber runs until it exits or reaches a barrier or a warp operation. Each warp runs as far as it can before the
// next one starts, which is the order most likely to expose a missing barrier. Kernels reach the scheduler_* symbols
// through prelude.ll.

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

enum { WARP_SIZE = 32, MAX_THREADS = 1024, PAGE_BYTES = 4096 };
enum { STACK_BYTES = 576 * 1024 };  // CUDA allows a thread 512 KB of local memory.
static const uint64_t POISON = 0xCDCDCDCDCDCDCDCD;

typedef enum { RUNNABLE, AT_BARRIER, AT_WARP_OPERATION, EXITED } State;

// prelude.ll uses these numbers. The first four are NVVM's shuffle modes.
typedef enum {
    SHUFFLE_INDEX = 0, SHUFFLE_UP = 1, SHUFFLE_DOWN = 2, SHUFFLE_XOR = 3,
    VOTE = 4, MATCH_ANY = 5, SYNC = 6,
    REDUCE_ADD = 7, REDUCE_MIN = 8, REDUCE_MAX = 9, REDUCE_OR = 10,
} Operation;

typedef struct {
    void *stack_pointer;
    State state;
    int barrier;          // Which syncthreads in the source it waits at.
    Operation operation;  // The warp operation it waits at, with its operands and its result.
    uint32_t mask, lane_operand;
    int64_t value, result;
} Fiber;

int scheduler_thread, scheduler_threads, scheduler_block, scheduler_blocks;

static Fiber fibers[MAX_THREADS];
static char *stacks;
static void *scheduler_stack_pointer;
static void (*run_thread)(void *);
static void *arguments;
static bool reverse;
static char fault[256];  // Empty until something goes wrong.

// Fibers ---------------------------------------------------------------------------------------------------------

enum { SAVED_REGISTERS = 6 };

// Save the callee-saved registers on this stack, and resume from those on the other. It ends in a jump because a
// return would always be mispredicted.
void switch_stack(void **from, void *to);
__asm__(".text\n"
        "switch_stack:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    pop %rax\n"
        "    jmp *%rax\n");

static void suspend(State state) {
    Fiber *fiber = &fibers[scheduler_thread];
    fiber->state = state;
    switch_stack(&fiber->stack_pointer, scheduler_stack_pointer);
}

static void fiber_main(void) {
    run_thread(arguments);
    suspend(EXITED);
}

// Each stack ends in a guard page, so that an overflow cannot reach its neighbour.
static bool reserve_stacks(void) {
    char *memory = mmap(NULL, (size_t)MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return false;
    for (size_t thread = 0; thread < MAX_THREADS; thread++)
        mprotect(memory + thread * STACK_BYTES, PAGE_BYTES, PROT_NONE);
    stacks = memory;
    return true;
}

// Lay out a stack as if fiber_main were about to be called from switch_stack.
static void start_fiber(int thread) {
    size_t stagger = thread % 64 * 64;  // Keeps the stacks' tops out of one cache set.
    void **top = (void **)(stacks + (size_t)(thread + 1) * STACK_BYTES - stagger);
    top[-2] = (void *)fiber_main;
    fibers[thread].stack_pointer = top - 2 - SAVED_REGISTERS;
    fibers[thread].state = RUNNABLE;
}

static void record_fault(int thread, const char *format, ...) {
    int used = snprintf(fault, sizeof fault, "block %d, thread %d: ", scheduler_block, thread);
    va_list values;
    va_start(values, format);
    vsnprintf(fault + used, sizeof fault - used, format, values);
    va_end(values);
}

// What a kernel calls ----------------------------------------------------------------------------------------------

void scheduler_bad_index(int64_t index, int64_t length) {
    record_fault(scheduler_thread, "index %" PRId64 " is out of range for length %" PRId64, index, length);
    suspend(EXITED);
}

void scheduler_misaligned(int64_t alignment) {
    record_fault(scheduler_thread, "misaligned address in a vector access that needs %" PRId64 " bytes", alignment);
    suspend(EXITED);
}

void scheduler_barrier(int barrier) {
    fibers[scheduler_thread].barrier = barrier;
    suspend(AT_BARRIER);
}

int64_t scheduler_warp(Operation operation, uint32_t mask, int64_t value, uint32_t lane_operand) {
    Fiber *fiber = &fibers[scheduler_thread];
    int lane = scheduler_thread % WARP_SIZE;
    if (!(mask >> lane & 1)) {
        record_fault(scheduler_thread, "lane %d is not in its mask 0x%08x", lane, mask);
        suspend(EXITED);
    }
    fiber->operation = operation;
    fiber->mask = mask;
    fiber->value = value;
    fiber->lane_operand = lane_operand;
    suspend(AT_WARP_OPERATION);
    return fiber->result;
}

// Warp operations. A group is the set of lanes that take part in one, as a bit mask. -------------------------------

#define FOR_EACH_LANE(lane, group) \
    for (uint32_t left = (group), lane; left && (lane = __builtin_ctz(left), true); left &= left - 1)

// The live lanes in a waiting lane's mask, or 0 if some of them have not reached the same operation.
static uint32_t arrived_group(const Fiber *warp, uint32_t lanes, const Fiber *waiting) {
    uint32_t group = 0;
    FOR_EACH_LANE(lane, waiting->mask & lanes) {
        const Fiber *other = &warp[lane];
        if (other->state == EXITED) continue;
        if (other->state != AT_WARP_OPERATION || other->operation != waiting->operation || other->mask != waiting->mask)
            return 0;
        group |= 1u << lane;
    }
    return group;
}

// A source beyond the warp gives the lane its own value. One that has exited, or is not in the mask, gives poison.
static int64_t shuffle(const Fiber *warp, uint32_t group, int lane) {
    int operand = warp[lane].lane_operand % WARP_SIZE, source;
    switch (warp[lane].operation) {
        case SHUFFLE_INDEX: source = operand; break;
        case SHUFFLE_UP: source = lane - operand; break;
        case SHUFFLE_DOWN: source = lane + operand; break;
        default: source = lane ^ operand;
    }
    if (source < 0 || source >= WARP_SIZE) return warp[lane].value;
    return group >> source & 1 ? warp[source].value : (int64_t)POISON;
}

static uint32_t lanes_holding(const Fiber *warp, uint32_t group, int64_t value) {
    uint32_t matches = 0;
    FOR_EACH_LANE(lane, group) matches |= (uint32_t)(warp[lane].value == value) << lane;
    return matches;
}

// The result of an operation that gives every lane the same one. A vote's has the group in its high half.
static int64_t common_result(const Fiber *warp, uint32_t group, Operation operation) {
    if (operation == VOTE) return (uint64_t)group << 32 | lanes_holding(warp, group, 1);
    int64_t total = warp[__builtin_ctz(group)].value;
    FOR_EACH_LANE(lane, group & (group - 1)) {
        int64_t value = warp[lane].value;
        if (operation == REDUCE_ADD) total += value;
        if (operation == REDUCE_OR) total |= value;
        if (operation == REDUCE_MIN && value < total) total = value;
        if (operation == REDUCE_MAX && value > total) total = value;
    }
    return total;
}

static void finish_operation(Fiber *warp, uint32_t group, Operation operation) {
    if (operation <= SHUFFLE_XOR) {
        FOR_EACH_LANE(lane, group) warp[lane].result = shuffle(warp, group, lane);
    } else if (operation == MATCH_ANY) {
        FOR_EACH_LANE(lane, group) warp[lane].result = lanes_holding(warp, group, warp[lane].value);
    } else if (operation != SYNC) {
        int64_t result = common_result(warp, group, operation);
        FOR_EACH_LANE(lane, group) warp[lane].result = result;
    }
    FOR_EACH_LANE(lane, group) warp[lane].state = RUNNABLE;
}

// Finish each operation whose lanes have all arrived, and return whether there was any.
static bool finish_ready_operations(Fiber *warp, int lane_count) {
    uint32_t lanes = UINT32_MAX >> (WARP_SIZE - lane_count);
    bool finished = false;
    for (int lane = 0; lane < lane_count; lane++) {
        if (warp[lane].state != AT_WARP_OPERATION) continue;
        uint32_t group = arrived_group(warp, lanes, &warp[lane]);
        if (!group) continue;
        finish_operation(warp, group, warp[lane].operation);
        finished = true;
    }
    return finished;
}

// Warps, blocks and the grid ---------------------------------------------------------------------------------------

static int in_order(int step, int count) { return reverse ? count - 1 - step : step; }

// Run a warp until each of its lanes has exited or reached a barrier.
static void run_warp(int first_thread) {
    Fiber *warp = &fibers[first_thread];
    int lane_count = scheduler_threads - first_thread < WARP_SIZE ? scheduler_threads - first_thread : WARP_SIZE;
    do {
        for (int step = 0; step < lane_count; step++) {
            int lane = in_order(step, lane_count);
            if (warp[lane].state != RUNNABLE) continue;
            scheduler_thread = first_thread + lane;
            switch_stack(&scheduler_stack_pointer, warp[lane].stack_pointer);
            if (*fault) return;
        }
    } while (finish_ready_operations(warp, lane_count));

    for (int lane = 0; lane < lane_count && !*fault; lane++)
        if (warp[lane].state == AT_WARP_OPERATION)
            record_fault(first_thread + lane, "warp deadlock: some lanes of mask 0x%08x wait at a barrier, at another "
                         "operation or with another mask", warp[lane].mask);
}

// Let the live threads past their barrier, and return whether there were any. Exited threads do not count, as on a GPU.
static bool release_barrier(void) {
    int first = -1;
    for (int thread = 0; thread < scheduler_threads; thread++) {
        if (fibers[thread].state != AT_BARRIER) continue;
        if (first < 0) first = thread;
        if (fibers[thread].barrier != fibers[first].barrier) {
            record_fault(thread, "waits at a different barrier from thread %d", first);
            return false;
        }
        fibers[thread].state = RUNNABLE;
    }
    return first >= 0;
}

static void run_block(void) {
    int warps = (scheduler_threads + WARP_SIZE - 1) / WARP_SIZE;
    for (int thread = 0; thread < scheduler_threads; thread++) start_fiber(thread);
    do {
        for (int step = 0; step < warps && !*fault; step++) run_warp(in_order(step, warps) * WARP_SIZE);
    } while (!*fault && release_barrier());
}

// Returns a description of the first fault, or NULL.
const char *scheduler_launch(void (*kernel)(void *), void (*poison_shared)(void), void *words, int blocks, int threads,
                             int last_to_first) {
    if (!stacks && !reserve_stacks()) return "no address space for the threads' stacks";
    run_thread = kernel;
    arguments = words;
    scheduler_blocks = blocks;
    scheduler_threads = threads;
    reverse = last_to_first;
    *fault = '\0';
    for (int step = 0; step < blocks && !*fault; step++) {
        scheduler_block = in_order(step, blocks);
        poison_shared();
        run_block();
    }
    return *fault ? fault : NULL;
}
