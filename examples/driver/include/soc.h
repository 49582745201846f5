/* What this SoC's drivers share. The build defines SOC_NPU_BASE, and SOC_HAS_ZICBOM for a core with a data cache. */
#ifndef SOC_H
#define SOC_H

#include <stdint.h>

#define NPU(offset) (*(volatile uint32_t *)(uintptr_t)(SOC_NPU_BASE + (offset)))

static inline void soc_fence(void)
{
    __asm__ volatile("fence iorw, iorw" ::: "memory");
}

/* Write a range back from the data cache, and drop it. */
static inline void soc_flush(uintptr_t address, uint32_t size)
{
#ifdef SOC_HAS_ZICBOM
    for (uintptr_t line = address & ~(uintptr_t)63; line < address + size; line += 64) {
        __asm__ volatile(".insn i 0x0f, 2, x0, %0, 2" ::"r"(line) : "memory"); /* cbo.flush */
    }
#else
    (void)address;
    (void)size;
#endif
}

#endif
