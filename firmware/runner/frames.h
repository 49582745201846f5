/* COBS frames that end in a CRC-32. docs/reference/link.md has the protocol. */
#ifndef HIL_FRAMES_H
#define HIL_FRAMES_H

#include <stdint.h>

#define FRAME_DATA_BYTES 1536U
#define FRAME_WORDS (FRAME_DATA_BYTES / 4 + 8)

typedef struct {
    uint32_t token;
    uint16_t sequence;
    uint8_t kind;
    uint8_t detail; /* data: its slot; request: the longest reply, in units of 16 bytes; reply: its status */
    uint32_t words[FRAME_WORDS];
} frame_t;

#define FRAME_HEADER_BYTES 8U

/* Wait for a frame with a good CRC. Returns the bytes after its header, CRC left out. */
uint32_t frame_receive(frame_t *frame);
void frame_send(frame_t *frame, uint32_t body_bytes);

#endif
