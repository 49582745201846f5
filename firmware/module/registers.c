/* Makes register accesses back to back, as no host can. harness.run.script.py is its host. */
#include <hil/cpu.h>
#include <hil/module.h>

#define MAX_STEPS 128U

enum { READ, WRITE, WRITE_BYTE, POLL, TIMED_WRITE, HOG };

typedef struct {
    uint32_t access, address, value, mask;
} step_t;

step_t hil_steps[MAX_STEPS];

static uint32_t seen[MAX_STEPS];

/* A refused access traps on some cores and not on others, so a trap here only goes on to the next step. */
#define FORGIVING(instruction, address, value) \
    __asm__ volatile("csrrci t0, mstatus, 8\n" \
                     "lla t1, 1f\n" \
                     "csrrw t1, mtvec, t1\n" instruction " %0, 0(%1)\n" \
                     "fence iorw, iorw\n" \
                     "j 1f\n" \
                     ".balign 64\n" \
                     "1: csrw mtvec, t1\n" \
                     "csrw mstatus, t0" \
                     : "+r"(value) \
                     : "r"(address) \
                     : "t0", "t1", "memory")

/* Makes a write and, `first->mask` core cycles later, the next step's. Returns the cycles that both took.
 * A loop waits for whole eights of cycles, and a jump into a row of nops for the rest. */
static uint32_t write_twice(const step_t *first)
{
    uint32_t start, now;
    uint32_t eights = hil_cycles() == hil_cycles() ? 0 : first->mask & ~7U; /* a stuck counter ends no wait */
    __asm__ volatile("csrrci t0, mstatus, 8\n"
                     "lla t1, 1f\n"
                     "csrrw t1, mtvec, t1\n"
                     "lla t2, 4f\n"
                     "sub t2, t2, %[nop_bytes]\n"
                     "rdcycle %[start]\n"
                     "sw %[value1], 0(%[address1])\n"
                     "beqz %[eights], 3f\n"
                     "2: rdcycle %[now]\n"
                     "sub %[now], %[now], %[start]\n"
                     "bltu %[now], %[eights], 2b\n"
                     "3: jr t2\n"
                     ".option push\n.option norvc\n.rept 7\nnop\n.endr\n.option pop\n"
                     "4: sw %[value2], 0(%[address2])\n"
                     "fence iorw, iorw\n"
                     "j 1f\n"
                     ".balign 64\n"
                     "1: rdcycle %[now]\n"
                     "csrw mtvec, t1\n"
                     "csrw mstatus, t0"
                     : [start] "=&r"(start), [now] "=&r"(now)
                     : [address1] "r"((uintptr_t)first[0].address), [value1] "r"(first[0].value),
                       [address2] "r"((uintptr_t)first[1].address), [value2] "r"(first[1].value),
                       [eights] "r"(eights), [nop_bytes] "r"((uintptr_t)(first->mask & 7U) * 4)
                     : "t0", "t1", "t2", "memory");
    return now - start;
}

/* Competes with the NPU for the memory at `address`. */
static void hog(const volatile uint32_t *address, uint32_t reads)
{
    while (reads--) {
        hil_cache_flush((uintptr_t)address, sizeof *address);
        (void)*address;
    }
}

/* Arguments: the number of steps, and the polls that a wait may take. It stops after a wait that runs out. */
hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    uint32_t done = 0;
    for (bool going = true; going && done < arguments[0] && done < MAX_STEPS; ++done) {
        const volatile uint32_t *address = (const volatile uint32_t *)(uintptr_t)hil_steps[done].address;
        uint32_t access = hil_steps[done].access, value = hil_steps[done].value, mask = hil_steps[done].mask;
        if (access == WRITE) {
            FORGIVING("sw", address, value);
        } else if (access == WRITE_BYTE) {
            FORGIVING("sb", address, value);
        } else if (access == READ) {
            FORGIVING("lw", address, value);
        } else if (access == TIMED_WRITE && done + 1 < MAX_STEPS) {
            value = seen[done] = write_twice(&hil_steps[done]);
            ++done;
        } else if (access == HOG) {
            hog(address, value);
        } else if (!hil_poll(address, mask, value, arguments[1])) {
            value = *address;
            going = (value & mask) == hil_steps[done].value;
        }
        seen[done] = value;
    }
    return (hil_reply_t){seen, done * sizeof seen[0]};
}
