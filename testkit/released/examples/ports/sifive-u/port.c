/* SiFive's UART, polled, and the CLINT. */
#include <hil/port.h>
#include <hil/services.h>
#include <stddef.h>

#include "board_config.h"

#define UART(offset) (*(volatile int32_t *)(0x10010000UL + (offset)))
#define TXDATA UART(0x00) /* negative while full */
#define RXDATA UART(0x04) /* negative while empty */
#define TXCTRL UART(0x08)
#define RXCTRL UART(0x0c)
#define DIVISOR UART(0x18)
#define MTIMECMP (*(volatile uint64_t *)0x02004000UL)
#define MTIME (*(volatile uint64_t *)0x0200bff8UL)

const char *port_init(void)
{
    DIVISOR = HIL_CORE_HZ / 2 / HIL_BAUD - 1;
    TXCTRL = 1;
    RXCTRL = 1;
    return NULL;
}

HIL_FAST uint8_t port_get_byte(void)
{
    int32_t data;
    while ((data = RXDATA) < 0) {}
    return (uint8_t)data;
}

HIL_FAST void port_put_byte(uint8_t byte)
{
    while (TXDATA < 0) {}
    TXDATA = byte;
}

uint64_t port_time(void)
{
    return MTIME;
}

void port_set_alarm(uint64_t time)
{
    MTIMECMP = time;
}
