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

/* Decodes and checks as bytes arrive, so that the next frame may follow with no pause. Returns the size, or
 * 0 for a damaged frame. With 11 wait states a byte's time is only some 20 bus accesses, fetches included, so
 * a zero and any other byte each have a short loop of their own. */
static inline __attribute__((always_inline)) uint32_t decode(uint8_t *first, const uint8_t *limit)
{
    uint8_t *at = first;
    uint32_t crc = UINT32_MAX;
    for (uint32_t code = get_byte(); code != 0;) {
        const uint8_t *const run_end = at + code - 1;
        if (run_end >= limit) return 0;
        while (at != run_end) {
            const uint32_t byte = get_byte();
            if (byte == 0) return 0;
            *at++ = (uint8_t)byte;
            crc = hil_crc_step(crc, (uint8_t)byte);
        }
        const bool zero_follows = code != LONGEST_RUN + 1;
        code = get_byte();
        if (!zero_follows) continue;
        while (code != 0) {
            *at++ = 0;
            crc = hil_crc_step(crc, 0);
            if (code != 1 || at == limit) break;
            code = get_byte();
        }
    }
    return crc == CRC_RESIDUE ? (uint32_t)(at - first) : 0;
}

HIL_FAST uint32_t frame_receive(frame_t *frame)
{
    for (;;) {
        const uint32_t size = decode((uint8_t *)frame, (const uint8_t *)(frame + 1));
        if (size >= FRAME_HEADER_BYTES + CRC_BYTES) return size - FRAME_HEADER_BYTES - CRC_BYTES;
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
