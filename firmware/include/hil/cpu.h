/* Counters, fences and cache maintenance of the core. */
#ifndef HIL_CPU_H
#define HIL_CPU_H

#include <stdint.h>

#include "board_config.h"

#define HIL_CACHE_LINE 64U

static inline void hil_fence(void)
{
    __asm__ volatile("fence iorw, iorw" ::: "memory");
}

static inline uint64_t hil_cycles(void)
{
#if __riscv_xlen == 64
    uint64_t cycles;
    __asm__ volatile("rdcycle %0" : "=r"(cycles));
    return cycles;
#else
    uint32_t high, low, again;
    do {
        __asm__ volatile("rdcycleh %0; rdcycle %1; rdcycleh %2" : "=r"(high), "=r"(low), "=r"(again));
    } while (high != again);
    return (uint64_t)high << 32 | low;
#endif
}

#if defined(HIL_CACHE_ZICBOM)
#define HIL_CLEAN_LINE ".insn i 0x0f, 2, x0, %0, 1" /* cbo.clean, which older assemblers lack */
#define HIL_INVALIDATE_LINE ".insn i 0x0f, 2, x0, %0, 0" /* cbo.inval */
#elif defined(HIL_CACHE_THEAD)
#define HIL_CLEAN_LINE ".insn i 0x0b, 0, x0, %0, 0x025"
#define HIL_INVALIDATE_LINE ".insn i 0x0b, 0, x0, %0, 0x026"
#endif

/* Write a range back and drop it, so that the core and the NPU see the same bytes. */
static inline void hil_cache_flush(uintptr_t address, uint32_t size)
{
#ifdef HIL_CLEAN_LINE
    for (uintptr_t line = address & ~(uintptr_t)(HIL_CACHE_LINE - 1); line < address + size; line += HIL_CACHE_LINE) {
        __asm__ volatile(HIL_CLEAN_LINE "\n" HIL_INVALIDATE_LINE ::"r"(line) : "memory");
    }
#else
    (void)address;
    (void)size;
#endif
    hil_fence();
}

#endif
