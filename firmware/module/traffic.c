/* The core loads and stores for as long as it waits for a job. The linker sends calls of rs_npu_wait here, and
 * puts this code and its buffer in the chosen memory. harness/workloads/models/traffic.py is its host. */
#include <hil/cpu.h>
#include <retrosoc/hal/npu.h>

#define STATUS (*(volatile uint32_t *)(uintptr_t)(HIL_NPU_BASE + 0x0c))
#define WORDS 64U
#define WORDS_PER_ROUND 4U
#define POLLS_PER_ROUND 4U /* a round lasts at least as long as so many of the quickest polls */
#define STEP UINT32_C(0x9e3779b9)

/* Each visit adds to a word, so a wrong load or a lost store shows however long ago it was. */
__attribute__((section(".bss.hil_traffic"))) _Alignas(HIL_CACHE_LINE) volatile struct {
    uint32_t words[WORDS];
    uint32_t rounds, paused;
} hil_traffic;

rs_status_t __real_rs_npu_wait(uint32_t job_id, rs_timeout_t timeout, rs_npu_status_t *status);

__attribute__((section(".traffic"))) rs_status_t __wrap_rs_npu_wait(uint32_t job_id, rs_timeout_t timeout,
                                                                    rs_npu_status_t *status)
{
    if (!hil_traffic.paused) {
        const uint32_t state = RS_NPU_STATUS_BUSY | RS_NPU_STATUS_RESULT_VALID;
        uint32_t rounds = hil_traffic.rounds;
        for (; timeout >= POLLS_PER_ROUND && (STATUS & state) != RS_NPU_STATUS_RESULT_VALID; ++rounds) {
            volatile uint32_t *const words = &hil_traffic.words[rounds * WORDS_PER_ROUND % WORDS];
#pragma GCC unroll 4
            for (uint32_t i = 0; i < WORDS_PER_ROUND; ++i) words[i] += STEP;
            /* Or else a cache would keep the traffic from the bus. */
            hil_cache_flush((uintptr_t)words, WORDS_PER_ROUND * sizeof *words);
            timeout -= POLLS_PER_ROUND;
        }
        hil_traffic.rounds = rounds;
    }
    return __real_rs_npu_wait(job_id, timeout, status);
}
