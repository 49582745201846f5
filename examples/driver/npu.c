/* A small NPU driver that keeps memory coherent for its callers. See docs/how-to/driver.md. */
#include <retrosoc/hal/npu.h>
#include <soc.h>

enum { STATUS = 0x0c, CONTROL = 0x10, IRQ_STATE = 0x14, JOB = 0x20, RESULT = 0x30, FAULT = 0x3c, PERF = 0x6c };
enum { START = 1, SNAP_VALID = 2, DESCRIPTOR_BYTES = 128, LARGEST_TENSOR = 1 << 24 };

/* A descriptor's words that give a tensor's address and size. Weights and parameters never change. */
typedef struct {
    uint8_t base, bytes;
} tensor_t;

static const tensor_t input0 = {2, 16}, input1 = {3, 17}, output = {4, 18};

static rs_npu_job_t running;

static void flush_each(tensor_t tensor)
{
    const volatile uint32_t *words = (const volatile uint32_t *)(uintptr_t)running.descriptor_address;
    for (uint32_t i = 0; i < running.descriptor_count; ++i, words += RS_NPU_DESCRIPTOR_WORDS) {
        if (words[tensor.bytes] <= LARGEST_TENSOR) soc_flush(words[tensor.base], words[tensor.bytes]);
    }
}

static rs_status_t poll(uint32_t offset, uint32_t bit, rs_timeout_t polls)
{
    while (!(NPU(offset) & bit)) {
        if (polls-- == 0) return RS_ETIMEOUT;
    }
    return RS_OK;
}

rs_status_t rs_npu_get_capability(rs_npu_capability_t *npu)
{
    *npu = (rs_npu_capability_t){.flags = NPU(0x08), .numeric_profile = NPU(0x4c), .op_mask = NPU(0x60)};
    return RS_OK;
}

rs_status_t rs_npu_submit(const rs_npu_job_t *job)
{
    if (!(NPU(STATUS) & RS_NPU_STATUS_READY)) return RS_EINVAL;
    running = *job;
    soc_flush(job->descriptor_address, job->descriptor_count * DESCRIPTOR_BYTES);
    flush_each(input0);
    flush_each(input1);
    flush_each(output);
    NPU(JOB) = job->descriptor_address;
    NPU(JOB + 4) = job->descriptor_count;
    NPU(JOB + 8) = job->job_id;
    NPU(JOB + 12) = job->timeout_cycles;
    soc_fence(); /* before the job */
    NPU(CONTROL) = START;
    return RS_OK;
}

rs_status_t rs_npu_wait(uint32_t job_id, rs_timeout_t timeout, rs_npu_status_t *status)
{
    if (poll(STATUS, RS_NPU_STATUS_RESULT_VALID, timeout) != RS_OK) return RS_ETIMEOUT;
    rs_npu_get_status(status);
    if (status->result_code == RS_NPU_RESULT_DONE) flush_each(output);
    soc_fence(); /* after the job */
    return status->job_id == job_id && status->result_code == RS_NPU_RESULT_DONE ? RS_OK : RS_EIO;
}

rs_status_t rs_npu_get_status(rs_npu_status_t *status)
{
    *status = (rs_npu_status_t){NPU(STATUS), NPU(RESULT), NPU(RESULT + 4), NPU(RESULT + 8), NPU(0x68)};
    return RS_OK;
}

rs_status_t rs_npu_get_error(rs_npu_error_t *error)
{
    *error = (rs_npu_error_t){NPU(FAULT + 4), NPU(FAULT + 8), NPU(FAULT), NPU(FAULT + 12)};
    return RS_OK;
}

static uint64_t counter(uint32_t index)
{
    return NPU(0x80 + 8 * index) | (uint64_t)NPU(0x84 + 8 * index) << 32;
}

rs_status_t rs_npu_snapshot_counters(rs_timeout_t timeout, rs_npu_counters_t *counters)
{
    NPU(PERF) = 1;
    if (poll(PERF + 4, SNAP_VALID, timeout) != RS_OK) return RS_ETIMEOUT;
    *counters = (rs_npu_counters_t){
        NPU(PERF + 8), NPU(PERF + 12), counter(0), counter(1), counter(2), counter(3),
        counter(4),    counter(5),     counter(6), counter(7), counter(8), counter(9),
    };
    return RS_OK;
}

rs_status_t rs_npu_irq_ack(uint32_t events)
{
    NPU(IRQ_STATE) = events;
    return RS_OK;
}
