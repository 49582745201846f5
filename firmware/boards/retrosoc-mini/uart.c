#include "uart.h"

#include <hil/port.h>
#include <hil/services.h>

#include "board_config.h"
#include "uart_inline.h"

#define BAUD_INT UART(0x00)
#define BAUD_FRAC UART(0x04)
#define LINE_CTRL UART(0x08)
#define CTRL UART(0x0c)
#define FIFO_CTRL UART(0x20)
#define ERROR_STATUS UART(0x30)
#define INTR_ENABLE UART(0x38)
#define DMA_CTRL UART(0x44)
#define FLOW_CTRL UART(0x48)

enum { TX_BUSY = 1 << 2, RX_ACTIVE = 1 << 3, CONFIG_VALID = 1 << 8 };
enum { BOTH_WAYS = 3, EIGHT_N_ONE = 3, ALL_ERRORS = 0x7f };

#define SHORTEST_PERIOD (16U << 8)
#define EXACT_PERIOD ((UINT64_C(256) * HIL_CORE_HZ + HIL_BAUD / 2) / HIL_BAUD)
_Static_assert(EXACT_PERIOD >= SHORTEST_PERIOD, "the UART needs 16 clocks a bit: lower `baud`");

/* The receiver waits out the whole stop bit, so with only one it must be faster than the host. */
#if HIL_HOST_STOP_BITS == 1
#define SHORT_PERIOD (EXACT_PERIOD - EXACT_PERIOD / 50)
#define PERIOD (SHORT_PERIOD > SHORTEST_PERIOD ? SHORT_PERIOD : SHORTEST_PERIOD)
#else
#define PERIOD EXACT_PERIOD
#endif

/* A debug reset leaves the UART as the last image had it, so every setting is written. */
bool uart_init(void)
{
    CTRL = 0;
    hil_poll(&UART_STATUS, TX_BUSY | RX_ACTIVE, 0, HIL_CORE_HZ / 100);
    FIFO_CTRL = BOTH_WAYS;
    ERROR_STATUS = ALL_ERRORS;
    INTR_ENABLE = 0;
    DMA_CTRL = 0;
    FLOW_CTRL = 0;
    BAUD_INT = (uint32_t)(PERIOD >> 8);
    BAUD_FRAC = (uint32_t)(PERIOD & 0xff);
    LINE_CTRL = EIGHT_N_ONE;
    CTRL = BOTH_WAYS;
    return UART_STATUS & CONFIG_VALID;
}

uint8_t port_get_byte(void)
{
    return port_get_byte_inline();
}

void port_put_byte(uint8_t byte)
{
    port_put_byte_inline(byte);
}
