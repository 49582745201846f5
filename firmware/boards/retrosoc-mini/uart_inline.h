/* port_get_byte and port_put_byte, for the runner to compile into its loops. */
#ifndef RETROSOC_MINI_UART_INLINE_H
#define RETROSOC_MINI_UART_INLINE_H

#include <stdint.h>

#define UART(offset) (((volatile uint32_t *)0x10001000U)[(offset) / 4])
#define UART_TXDATA UART(0x10)
#define UART_RXDATA UART(0x14)
#define UART_STATUS UART(0x18)

enum { UART_TX_FULL = 1 << 5, UART_RX_EMPTY = 1 << 6 };

static inline __attribute__((always_inline)) uint8_t port_get_byte_inline(void)
{
    while (UART_STATUS & UART_RX_EMPTY) {}
    return (uint8_t)UART_RXDATA;
}

static inline __attribute__((always_inline)) void port_put_byte_inline(uint8_t byte)
{
    while (UART_STATUS & UART_TX_FULL) {}
    UART_TXDATA = byte;
}

#endif
