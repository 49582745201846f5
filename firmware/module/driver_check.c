/* Runs one job through a user's driver, and does none of the driver's duties for it.
 * harness/run/driver_check.py is its host. */
#include <hil/cpu.h>
#include <hil/job.h>
#include <hil/module.h>

#define WORDS 256U
#define INPUT_BASE_WORD 2
#define NEW_INPUT UINT32_C(0x11111111)
#define WATCHDOG_CYCLES UINT32_C(72000000)
#define REGISTER_POLLS UINT32_C(10000)
#define STATUS ((volatile uint32_t *)(uintptr_t)(HIL_NPU_BASE + 0x0c))
#define IRQ_STATE ((volatile uint32_t *)(uintptr_t)(HIL_NPU_BASE + 0x14))

enum { JOB_ID, POLLS, IS_COHERENT, FENCE_REGISTER };

/* The host fills these, with a descriptor that copies `decoy` to `output`. */
_Alignas(HIL_CACHE_LINE) volatile struct {
    uint32_t descriptor[RS_NPU_DESCRIPTOR_WORDS], decoy[WORDS], input[WORDS], output[WORDS];
} hil_buffers;

static struct {
    hil_job_report_t job;
    uint32_t fences, is_ready, output[WORDS];
} answer;

static uint32_t fences(uint32_t address)
{
    return address ? *(volatile uint32_t *)(uintptr_t)address : 0;
}

static void flush_for(bool is_coherent)
{
    if (!is_coherent) hil_cache_flush((uintptr_t)&hil_buffers, sizeof hil_buffers);
}

static void read_output(void)
{
    for (uint32_t i = 0; i < WORDS; ++i) answer.output[i] = hil_buffers.output[i];
}

static void acknowledge_directly(void)
{
    *IRQ_STATE = RS_NPU_IRQ_ALL;
    hil_poll(STATUS, RS_NPU_STATUS_READY, RS_NPU_STATUS_READY, REGISTER_POLLS);
}

hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    const rs_npu_job_t job = {(uint32_t)(uintptr_t)hil_buffers.descriptor, 1, arguments[JOB_ID], WATCHDOG_CYCLES};
    answer.job = (hil_job_report_t){0};
    acknowledge_directly();

    /* A data cache now holds the old output, and the only copy of the new descriptor and input. */
    read_output();
    hil_buffers.descriptor[INPUT_BASE_WORD] = (uint32_t)(uintptr_t)hil_buffers.input;
    for (uint32_t i = 0; i < WORDS; ++i) hil_buffers.input[i] = NEW_INPUT;
    flush_for(arguments[IS_COHERENT]);

    fences(arguments[FENCE_REGISTER]);
    rs_status_t outcome = rs_npu_submit(&job);
    (void)hil_buffers.output[WORDS - 1]; /* as a core that prefetches might */
    if (outcome == RS_OK) outcome = rs_npu_wait(job.job_id, arguments[POLLS], &answer.job.status);
    answer.fences = fences(arguments[FENCE_REGISTER]);
    flush_for(arguments[IS_COHERENT]);
    read_output();

    if (outcome == RS_OK) outcome = rs_npu_snapshot_counters(REGISTER_POLLS, &answer.job.counters);
    hil_job_describe(&answer.job, outcome);
    rs_npu_irq_ack(RS_NPU_IRQ_ALL);
    answer.is_ready = hil_poll(STATUS, RS_NPU_STATUS_READY, RS_NPU_STATUS_READY, REGISTER_POLLS);
    acknowledge_directly();
    return (hil_reply_t){&answer, sizeof answer};
}
