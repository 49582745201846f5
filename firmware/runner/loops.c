/* The loops that run from fast memory. Without a cache each fetch waits for the bus, so they are unrolled. */
#include "loops.h"

typedef uint32_t __attribute__((may_alias)) word_t;

__attribute__((section(".fast_bss"))) uint32_t hil_crc_table[256];
/* For digests on a core without Zbc, which take four bytes a step. */
static uint32_t crc_slices[3][256];
static bool has_zbc;

#define CRC_POLYNOMIAL UINT32_C(0xedb88320)
#define CRC_QUOTIENT UINT32_C(0xf7011641) /* x^64 over the polynomial, with its bits reflected too */
#define BLOCK_WORDS 16U
#define BLOCK_BYTES (4U * BLOCK_WORDS)

/* By encoding, as older assemblers lack the names and -march does not promise the extension. */
#define CLMUL ".insn r 0x33, 1, 5, "
#define CLMULR ".insn r 0x33, 2, 5, "

/* Advances a CRC by 32 bits, by Barrett reduction. */
static inline __attribute__((always_inline)) uint32_t reduce(uint32_t crc)
{
    __asm__ volatile(CLMUL "%0, %0, %1\n" CLMULR "%0, %0, %2" : "+&r"(crc) : "r"(CRC_QUOTIENT), "r"(CRC_POLYNOMIAL));
    return crc;
}

/* The same over sixteen words, in registers that have compressed instructions: three fetches a word. */
static inline __attribute__((always_inline)) uint32_t reduce_block(uint32_t crc, uintptr_t address)
{
    register uintptr_t at __asm__("a0") = address;
    register uint32_t sum __asm__("a4") = crc, word __asm__("a5");
    __asm__(".set .Loffset, 0\n .rept 16\n lw %1, .Loffset(%2)\n xor %0, %0, %1\n"
            CLMUL "%0, %0, %3\n" CLMULR "%0, %0, %4\n .set .Loffset, .Loffset + 4\n .endr"
            : "+&r"(sum), "=&r"(word)
            : "r"(at), "r"(CRC_QUOTIENT), "r"(CRC_POLYNOMIAL)
            : "memory");
    return sum;
}

/* Whether the core runs both instructions without a trap, and they agree with the table. */
static bool zbc_works(void)
{
    if (__riscv_xlen != 32) return false;
    uintptr_t vector, ran = 0;
    __asm__ volatile("la %0, 1f\n csrrw %0, mtvec, %0\n" CLMUL "%1, %1, %1\n" CLMULR "%1, %1, %1\n li %1, 1\n"
                     ".balign 4\n1: csrw mtvec, %0"
                     : "=&r"(vector), "+r"(ran));
    for (uint32_t trial = 0, crc = UINT32_MAX; ran && trial < 64; ++trial) {
        const uint32_t reduced = reduce(crc);
        for (int byte = 0; byte < 4; ++byte) crc = hil_crc_step(crc, 0);
        if (reduced != crc) return false;
    }
    return ran;
}

void hil_crc_init(void)
{
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? CRC_POLYNOMIAL : 0);
        hil_crc_table[byte] = crc;
    }
    for (uint32_t byte = 0; byte < 256; ++byte) {
        uint32_t crc = hil_crc_table[byte];
        for (int slice = 0; slice < 3; ++slice) crc_slices[slice][byte] = crc = hil_crc_step(crc, 0);
    }
    has_zbc = zbc_works();
}

HIL_FAST uint32_t hil_crc32(const void *data, uint32_t size)
{
    uintptr_t at = (uintptr_t)data, end = at + size;
    uint32_t crc = UINT32_MAX;
    for (; at != end && at % 4; ++at) crc = hil_crc_step(crc, *(const uint8_t *)at);
    const uintptr_t words_end = at + (end - at) / 4 * 4;
    if (has_zbc) {
        for (uintptr_t blocks_end = words_end - (words_end - at) % BLOCK_BYTES; at != blocks_end; at += BLOCK_BYTES) {
            crc = reduce_block(crc, at);
        }
        for (; at != words_end; at += 4) crc = reduce(crc ^ *(const word_t *)at);
    }
    for (; at != words_end; at += 4) {
        crc ^= *(const word_t *)at;
        crc = crc_slices[2][crc & 0xff] ^ crc_slices[1][crc >> 8 & 0xff] ^ crc_slices[0][crc >> 16 & 0xff] ^
              hil_crc_table[crc >> 24];
    }
    for (; at != end; ++at) crc = hil_crc_step(crc, *(const uint8_t *)at);
    return ~crc;
}

HIL_FAST void hil_fill(void *data, uint32_t size, uint32_t pattern)
{
    uintptr_t at = (uintptr_t)data, end = at + size;
    for (; at != end && at % 4; ++at) *(uint8_t *)at = (uint8_t)(pattern >> at % 4 * 8);
    for (uintptr_t blocks_end = end - (end - at) % (2 * BLOCK_BYTES); at != blocks_end; at += 2 * BLOCK_BYTES) {
#pragma GCC unroll 32
        for (uint32_t i = 0; i < 2 * BLOCK_WORDS; ++i) ((volatile word_t *)at)[i] = pattern;
    }
    for (uintptr_t words_end = at + (end - at) / 4 * 4; at != words_end; at += 4) *(word_t *)at = pattern;
    for (; at != end; ++at) *(uint8_t *)at = (uint8_t)(pattern >> at % 4 * 8);
}

HIL_FAST void hil_copy(void *to, const void *from, uint32_t size)
{
    uint32_t done = 0;
    if (((uintptr_t)to | (uintptr_t)from) % 4 == 0) {
        for (; size - done >= 4; done += 4) ((word_t *)to)[done / 4] = ((const word_t *)from)[done / 4];
    }
    for (; done < size; ++done) ((uint8_t *)to)[done] = ((const uint8_t *)from)[done];
}

/* Registers only: while a job runs, the core must leave the main memory to the NPU. */
HIL_FAST bool hil_poll(const volatile uint32_t *reg, uint32_t mask, uint32_t value, uint32_t polls)
{
    do {
        if ((*reg & mask) == value) return true;
    } while (polls--);
    return false;
}
