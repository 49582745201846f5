#include "frames.h"

#include <hil/port.h>

#include "loops.h"

/* Behind slow memory, a call for each byte takes a good part of the byte's time. */
#if __has_include("port/uart_inline.h")
#include "port/uart_inline.h"
#define get_byte port_get_byte_inline
#define put_byte port_put_byte_inline
#else
#define get_byte port_get_byte
#define put_byte port_put_byte
#endif

#define CRC_BYTES 4U
#define CRC_RESIDUE UINT32_C(0xdebb20e3)
#define LONGEST_RUN 254U

/* Decodes and checks as bytes arrive, so that the next frame may follow with no pause. */
HIL_FAST uint32_t frame_receive(frame_t *frame)
{
    uint8_t *const first = (uint8_t *)frame, *const last = first + sizeof *frame - 1;
    for (;;) {
        uint8_t *at = first;
        uint32_t crc = UINT32_MAX, code = LONGEST_RUN + 1, until_code = 1;
        for (uint32_t byte; (byte = get_byte()) != 0;) {
            if (--until_code == 0) {
                const bool stands_for_zero = code != LONGEST_RUN + 1;
                until_code = code = byte;
                if (!stands_for_zero) continue;
                byte = 0;
            }
            *at = (uint8_t)byte;
            at += at < last;
            crc = hil_crc_step(crc, (uint8_t)byte);
        }
        const uint32_t size = (uint32_t)(at - first);
        if (until_code == 1 && crc == CRC_RESIDUE && size >= FRAME_HEADER_BYTES + CRC_BYTES && at != last) {
            return size - FRAME_HEADER_BYTES - CRC_BYTES;
        }
    }
}

HIL_FAST void frame_send(frame_t *frame, uint32_t body_bytes)
{
    uint8_t *bytes = (uint8_t *)frame;
    uint32_t size = FRAME_HEADER_BYTES + body_bytes;
    uint32_t crc = hil_crc32(frame, size);
    for (uint32_t i = 0; i < CRC_BYTES; ++i) bytes[size++] = (uint8_t)(crc >> 8 * i);

    /* The leading delimiter cuts this frame off from any noise before it. */
    put_byte(0);
    for (uint32_t at = 0; at <= size;) {
        uint32_t run = 0;
        while (run < LONGEST_RUN && at + run < size && bytes[at + run] != 0) ++run;
        put_byte((uint8_t)(run + 1));
        for (uint32_t i = 0; i < run; ++i) put_byte(bytes[at + i]);
        at += run + (run != LONGEST_RUN);
    }
    put_byte(0);
}
