/* Starts a user's firmware on a board without JTAG. The runner's trap handler stays in place. */
#include <hil/cpu.h>
#include <hil/module.h>

hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    __asm__ volatile("csrci mstatus, 8; csrw mie, zero; fence.i" ::: "memory");
    ((void (*)(void))(uintptr_t)arguments[0])();
    __builtin_trap();
}
