/* Times loads from one address. harness/bringup/calibration/wait_states.py is its host. */
#include <hil/cpu.h>
#include <hil/module.h>

enum { ADDRESS, TURNS };

struct {
    uint32_t without_loads, with_loads, mixed;
} hil_cycles_taken;

/* Every instruction takes a fetch of its own, so the bus is never idle and each load adds all its cycles. */
#define LOOP(instruction, address, turns) \
    __asm__ volatile(".balign 4\n" \
                     ".option push\n" \
                     ".option norvc\n" \
                     "mv t1, %1\n" \
                     "1: .rept 16\n" instruction "\n" \
                     ".endr\n" \
                     "addi t1, t1, -1\n" \
                     "bnez t1, 1b\n" \
                     ".option pop" \
                     : \
                     : "r"(address), "r"(turns) \
                     : "t0", "t1", "memory")

/* Stores, divisions and branches that are hard to predict, to see whether a cycle model fits this core. */
static __attribute__((noinline)) void mix(uint32_t turns)
{
    static volatile uint32_t cells[64];
    for (uint32_t turn = 0, random = 1; turn < turns; ++turn) {
        random = random * 1664525U + 1013904223U;
        for (uint32_t step = random >> 30; step; --step) cells[step + (random >> 27)] += step;
        if (random & 0x10000) cells[0] = random / (turn + 1);
    }
}

hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    const uintptr_t address = arguments[ADDRESS];
    const uint32_t turns = arguments[TURNS];
    const uint64_t start = hil_cycles();
    LOOP("mv t0, %0", address, turns);
    const uint64_t before_loads = hil_cycles();
    LOOP("lw t0, 0(%0)", address, turns);
    const uint64_t after_loads = hil_cycles();
    mix(turns);
    hil_cycles_taken.mixed = (uint32_t)(hil_cycles() - after_loads);
    hil_cycles_taken.with_loads = (uint32_t)(after_loads - before_loads);
    hil_cycles_taken.without_loads = (uint32_t)(before_loads - start);
    return (hil_reply_t){&hil_cycles_taken, sizeof hil_cycles_taken};
}
