/* Runs a generated plan, unchanged, and reports a digest of every layer. harness/workloads/models/plan.py is its host. */
#include <hil/cpu.h>
#include <hil/job.h>
#include <hil/module.h>
#include <stddef.h>

/* Defines PLAN(name) and PLAN_CONSTANT(name) for the plan's prefix, and includes its header. */
#include "plan_names.h"

#define LAYERS PLAN_CONSTANT(DESCRIPTOR_COUNT)
#define PAGE 4096U

enum { INFER, STEP };
enum { WORD_OUTPUT_BASE = 4, WORD_CHANNELS = 7, WORD_OUTPUT_HW = 8, WORD_OUTPUT_ROW_BYTES = 10 };

/* Padded so that the arena starts on a 4 KiB line. */
_Alignas(PAGE) struct {
    uint8_t padding[PAGE - offsetof(PLAN(workspace_t), arena) % PAGE];
    PLAN(workspace_t) workspace;
} hil_plan;

_Alignas(64) int8_t hil_input[PLAN_CONSTANT(INPUT_BYTES)];

/* For the host: where the workspace and the arena lie in hil_plan. */
__attribute__((used, section(".facts"))) const uint32_t hil_plan_offsets[] = {
    sizeof hil_plan.padding,
    sizeof hil_plan.padding + offsetof(PLAN(workspace_t), arena),
};

static struct {
    hil_job_report_t job;
    uint64_t input_copy_cycles, npu_wait_cycles, softmax_cycles;
    uint32_t digests[LAYERS];
    int8_t output[PLAN_CONSTANT(OUTPUT_BYTES)];
} inference;

static struct {
    hil_job_report_t last_job;
    struct {
        uint8_t counters[10 * sizeof(uint64_t)];
        uint32_t digest;
    } layers[LAYERS];
} steps;

typedef struct {
    uintptr_t address;
    uint32_t size;
} span_t;

static span_t layer_outputs[LAYERS];

static rs_status_t prepare(void)
{
    PLAN(regions_t) regions;
    rs_status_t status = PLAN(default_regions)(&hil_plan.workspace, &regions);
    if (status == RS_OK) status = PLAN(prepare)(&hil_plan.workspace, &regions, hil_input, sizeof hil_input);
    /* Noted now, as a faulty NPU may write over its descriptors. */
    for (uint32_t layer = 0; layer < LAYERS; ++layer) {
        const uint32_t *words = hil_plan.workspace.descriptors[layer];
        uint32_t height = words[WORD_OUTPUT_HW] & 0xffff, width = words[WORD_OUTPUT_HW] >> 16;
        uint32_t size = (height - 1) * words[WORD_OUTPUT_ROW_BYTES] + width * (words[WORD_CHANNELS] >> 16);
        layer_outputs[layer] = (span_t){words[WORD_OUTPUT_BASE], size};
    }
    return status;
}

static void poison_layer(uint32_t layer, uint32_t poison)
{
    hil_fill((void *)layer_outputs[layer].address, layer_outputs[layer].size, poison);
}

static uint32_t digest_layer(uint32_t layer)
{
    hil_cache_flush(layer_outputs[layer].address, layer_outputs[layer].size);
    return hil_crc32((const void *)layer_outputs[layer].address, layer_outputs[layer].size);
}

/* The timed job. Cache maintenance before it is left to the plan, whose job that is. */
static hil_reply_t infer(uint32_t job_id, rs_timeout_t polls, uint32_t poison, bool keeps_layers)
{
    PLAN(profile_t) profile = {0};
    hil_fill(&inference, sizeof inference, poison);
    rs_status_t status = prepare();
    if (status == RS_OK) {
        for (uint32_t layer = 0; keeps_layers && layer < LAYERS; ++layer) poison_layer(layer, poison);
        hil_job_acknowledge();
        status = PLAN(execute)(&hil_plan.workspace, job_id, polls, inference.output, sizeof inference.output, &profile);
    }
    hil_job_describe(&inference.job, status);
    inference.job.counters = profile.counters;
    inference.input_copy_cycles = profile.input_copy_cycles;
    inference.npu_wait_cycles = profile.npu_wait_cycles;
    inference.softmax_cycles = profile.softmax_cycles;
    for (uint32_t layer = 0; status == RS_OK && keeps_layers && layer < LAYERS; ++layer) {
        inference.digests[layer] = digest_layer(layer);
    }
    return (hil_reply_t){&inference, sizeof inference.job + 24 + sizeof inference.digests + sizeof inference.output};
}

/* One job per layer, each digested before its memory is used again. It stops at a job that fails. */
static hil_reply_t step(uint32_t job_id, rs_timeout_t polls, uint32_t poison)
{
    uint32_t count = 0;
    steps.last_job = (hil_job_report_t){.outcome = prepare()};
    hil_cache_flush((uintptr_t)&hil_plan, sizeof hil_plan);
    for (; steps.last_job.outcome == RS_OK && count < LAYERS; ++count) {
        poison_layer(count, poison);
        hil_cache_flush(layer_outputs[count].address, layer_outputs[count].size);
        uint32_t descriptor = (uint32_t)(uintptr_t)hil_plan.workspace.descriptors[count];
        hil_job_run(&steps.last_job, descriptor, 1, job_id + count, polls);
        const char *counters = (const char *)&steps.last_job.counters + offsetof(rs_npu_counters_t, active_cycles);
        __builtin_memcpy(steps.layers[count].counters, counters, sizeof steps.layers[count].counters);
        steps.layers[count].digest = digest_layer(count);
    }
    return (hil_reply_t){&steps, sizeof steps.last_job + count * sizeof steps.layers[0]};
}

hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    if (arguments[0] == STEP) return step(arguments[1], arguments[2], arguments[3]);
    return infer(arguments[1], arguments[2], arguments[3], arguments[4] != 0);
}
