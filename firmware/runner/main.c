/* The command loop: each request runs at most once, and only when all its data has arrived. */
#include <hil/port.h>

#include "board_config.h"
#include "commands.h"
#include "frames.h"
#include "loops.h"

/* A request's body: the data slots it needs, the offset of the part of the reply it wants, its arguments. */
enum { NEEDS, OFFSET, ARGUMENTS };

/* Behind slow memory the UART's FIFO overruns while a frame's data is stored. So a burst is held until its
 * request has come and the line is quiet, unless the runner's area is too small for that. */
#define SLOTS 32U
#define HELD_FRAMES (HIL_RUNNER_BYTES >= 128 * 1024 ? SLOTS : 0)

__attribute__((section(".bss.uncleared"))) static frame_t frames[HELD_FRAMES + 1]; /* a ring */
static frame_t *received, outgoing;
static struct {
    const frame_t *frame;
    uint32_t size;
} held[SLOTS];

static struct {
    bool open;
    uint32_t token;
    uint16_t answered; /* the last request that ran */
    uint16_t filling;  /* the request that `slots` belongs to */
    uint32_t slots;
    uint8_t status;
    hil_reply_t reply;
    bool handling; /* whether a trap now would be the fault of `received` */
} session;

extern void hil_trap_entry(void);

static void send(uint8_t status, hil_reply_t reply, uint32_t offset)
{
    uint32_t part = offset < reply.size ? reply.size - offset : 0;
    uint32_t limit = received->detail * 16U < FRAME_DATA_BYTES ? received->detail * 16U : FRAME_DATA_BYTES;
    if (part > limit) part = limit;
    outgoing.token = received->token;
    outgoing.sequence = received->sequence;
    outgoing.kind = received->kind | KIND_REPLY;
    outgoing.detail = status;
    outgoing.words[0] = reply.size;
    outgoing.words[1] = offset;
    hil_copy(outgoing.words + 2, (const void *)((uintptr_t)reply.data + offset), part);
    frame_send(&outgoing, reply.size ? 8 + part : 0);
}

static void send_status(uint8_t status)
{
    send(status, (hil_reply_t){0}, 0);
}

static void finish(uint8_t status, hil_reply_t reply)
{
    session.answered = received->sequence;
    session.status = status;
    session.reply = reply;
    send(status, reply, 0);
}

static inline __attribute__((always_inline)) bool is_new(void)
{
    if ((int16_t)(received->sequence - session.answered) <= 0) return false;
    if (session.filling != received->sequence) {
        session.filling = received->sequence;
        session.slots = 0;
    }
    return true;
}

static inline __attribute__((always_inline)) void take_data(uint32_t size)
{
    const uint32_t slot = received->detail % SLOTS;
    if (HELD_FRAMES == 0) {
        command_store(received->words[0], received->words + 1, size);
    } else if (!(session.slots >> slot & 1)) {
        held[slot].frame = received;
        held[slot].size = size;
        received = received == frames + HELD_FRAMES ? frames : received + 1;
    }
    session.slots |= UINT32_C(1) << slot;
}

static void store_held_data(void)
{
    for (uint32_t slot = 0, left = HELD_FRAMES ? session.slots : 0; left; ++slot, left >>= 1) {
        if (left & 1) command_store(held[slot].frame->words[0], held[slot].frame->words + 1, held[slot].size);
    }
}

static void handle_request(uint32_t size)
{
    if (received->kind == KIND_HELLO && !(session.open && received->token == session.token)) {
        session.open = true;
        session.token = received->token;
        session.answered = session.filling = (uint16_t)(received->sequence - 1);
    }
    if (!session.open || received->token != session.token) {
        send_status(STATUS_NO_SESSION);
    } else if (received->sequence == session.answered) {
        send(session.status, session.reply, received->words[OFFSET]);
    } else if (is_new()) {
        uint32_t missing = received->words[NEEDS] & ~session.slots;
        if (missing) {
            send(STATUS_MISSING, (hil_reply_t){&missing, sizeof missing}, 0);
            return;
        }
        if (received->kind >= KIND_FILL) send_status(STATUS_ACCEPTED);
        store_held_data();
        hil_reply_t reply;
        bool known = command_run(received->kind, received->words + ARGUMENTS, size - 4 * ARGUMENTS, &reply);
        finish(known ? STATUS_OK : STATUS_REFUSED, reply);
    }
}

static HIL_FAST _Noreturn void serve(void)
{
    for (;;) {
        session.handling = false;
        uint32_t size = frame_receive(received);
        session.handling = true;
        if (received->kind != KIND_DATA) {
            /* A line that echoes would otherwise have the board answer its own replies. */
            if (size >= 4 * ARGUMENTS && !(received->kind & KIND_REPLY)) handle_request(size);
        } else if (size >= 4 && session.open && received->token == session.token && is_new()) {
            take_data(size - 4);
        }
    }
}

/* trap.S comes here on a fresh stack. The command that trapped is answered, and the loop goes on. */
_Noreturn void hil_trap(uintptr_t cause, uintptr_t pc, uintptr_t value, uintptr_t stack)
{
    static uint32_t report[4];
    const uint32_t interrupt = (intptr_t)cause < 0 ? UINT32_C(1) << 31 : 0;
    command_end_call();
    report[0] = (uint32_t)cause | interrupt;
    report[1] = (uint32_t)pc;
    report[2] = (uint32_t)value;
    report[3] = (uint32_t)stack;
    if (session.handling) finish(STATUS_TRAP, (hil_reply_t){report, sizeof report});
    serve();
}

_Noreturn void hil_main(void)
{
    __asm__ volatile("csrw mtvec, %0" ::"r"(hil_trap_entry));
    received = frames;
    command_end_call();
    hil_crc_init();
    commands_init(port_init());
    for (const char *text = "\r\nnpu-hil runner " HIL_IMAGE_ID "\r\n"; *text; ++text) port_put_byte((uint8_t)*text);
    port_put_byte(0);
    serve();
}
