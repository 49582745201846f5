/* The least that a program needs on the retroSoC Mini: a stack, the UART and TEST_STATUS. Include it once. */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART(offset) REGISTER(0x10001000 + (offset))

int main(void);

static inline void put_char(char c)
{
    while (UART(0x18) & 0x20) {}
    UART(0x10) = (uint8_t)c;
}

static inline char get_char(void)
{
    while (UART(0x18) & 0x40) {}
    return (char)UART(0x14);
}

static inline void print(const char *text)
{
    while (*text) put_char(*text++);
}

/* A code of 0 is a pass. */
static inline void report(uint8_t code)
{
    REGISTER(0x1000b084) = 1U << 31 | (uint32_t)code << 8 | !code;
}

__attribute__((used)) static void start(void)
{
    UART(0x0c) = 0;
    UART(0x00) = 26; /* 24 MHz / 921,600 baud */
    UART(0x04) = 11; /* and its fraction, in 256ths */
    UART(0x08) = 3;  /* 8N1 */
    UART(0x0c) = 3;
    main();
    for (;;) {}
}

/* The linker puts this section before the rest of the code. The stack is at the end of the SRAM. */
__attribute__((naked, section(".text.unlikely"))) void _start(void)
{
    __asm__("li sp, 0x30008000; tail start");
}
