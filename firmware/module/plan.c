/* Runs a generated plan, unchanged, and digests what it wrote and what it must leave alone.
 * harness/workloads/models/plan.py is its host, and guards.py beside it chooses the spans. */
#include <hil/cpu.h>
#include <hil/job.h>
#include <hil/module.h>
#include <stddef.h>

/* Defines PLAN(name) and PLAN_CONSTANT(name) for the plan's prefix, and includes its header. */
#include "plan_names.h"

#define LAYERS PLAN_CONSTANT(DESCRIPTOR_COUNT)
#define PAGE 4096U
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

/* The linker keeps these apart from the plan, whose size is a metric. */
#define HARNESS_CODE __attribute__((section(".harness.text")))
#define HARNESS_DATA __attribute__((section(".harness.rodata")))

enum { INFER, STEP };

typedef struct {
    int32_t offset; /* from the arena's start */
    uint32_t size;
} span_t;

/* Defines GUARD_BYTES, and the tables `poisoned`, `outputs`, `kept`, `guards` and `watched`. */
#include "plan_spans.h"

/* Padded so that the arena starts on a 4 KiB line. */
_Alignas(PAGE) struct {
    uint8_t padding[PAGE - offsetof(PLAN(workspace_t), arena) % PAGE];
    PLAN(workspace_t) workspace;
    uint8_t trailer[GUARD_BYTES];
} hil_plan;

_Static_assert(offsetof(PLAN(workspace_t), arena) == LAYERS * 128, "the arena must follow the descriptors");

_Alignas(64) int8_t hil_input[PLAN_CONSTANT(INPUT_BYTES)];

/* For the host: where the workspace and the arena lie in hil_plan. */
__attribute__((used, section(".facts"))) const uint32_t hil_plan_offsets[] = {
    sizeof hil_plan.padding,
    sizeof hil_plan.padding + offsetof(PLAN(workspace_t), arena),
};

static struct {
    hil_job_report_t job;
    uint64_t input_copy_cycles, npu_wait_cycles, softmax_cycles, inference_cycles, call_cycles;
    uint32_t kept_digests[COUNT(kept)];
    uint32_t guard_digests; /* their sum */
    uint32_t digests[LAYERS];
    int8_t output[PLAN_CONSTANT(OUTPUT_BYTES)];
} inference;

static struct {
    hil_job_report_t last_job;
    struct {
        uint8_t counters[10 * sizeof(uint64_t)];
        uint32_t digest;
        uint32_t changed; /* a bit for each of the layer's watched spans */
    } layers[LAYERS];
} steps;

HARNESS_CODE static void *start_of(span_t span)
{
    return (void *)((uintptr_t)hil_plan.workspace.arena + (intptr_t)span.offset);
}

HARNESS_CODE static uint32_t digest(span_t span)
{
    hil_cache_flush((uintptr_t)start_of(span), span.size);
    return hil_crc32(start_of(span), span.size);
}

/* `cycles` gets those of the plan's own part. */
HARNESS_CODE static rs_status_t prepare(uint32_t poison, uint64_t *cycles)
{
    PLAN(regions_t) regions;
    rs_status_t status = PLAN(default_regions)(&hil_plan.workspace, &regions);
    const uint64_t start = hil_cycles();
    if (status == RS_OK) status = PLAN(prepare)(&hil_plan.workspace, &regions, hil_input, sizeof hil_input);
    *cycles = hil_cycles() - start;
    for (uint32_t i = 0; i < COUNT(poisoned); ++i) hil_fill(start_of(poisoned[i]), poisoned[i].size, poison);
    return status;
}

/* The timed job. Cache maintenance before it is left to the plan, whose job that is. */
HARNESS_CODE static hil_reply_t infer(uint32_t job_id, rs_timeout_t polls, uint32_t poison, bool keeps_layers)
{
    const uint64_t called = hil_cycles();
    PLAN(profile_t) profile = {0};
    hil_fill(&inference, sizeof inference, poison);
    rs_status_t status = prepare(poison, &inference.inference_cycles);
    if (status == RS_OK) {
        hil_job_acknowledge();
        const uint64_t start = hil_cycles();
        status = PLAN(execute)(&hil_plan.workspace, job_id, polls, inference.output, sizeof inference.output, &profile);
        inference.inference_cycles += hil_cycles() - start;
    }
    hil_job_describe(&inference.job, status);
    inference.job.counters = profile.counters;
    inference.input_copy_cycles = profile.input_copy_cycles;
    inference.npu_wait_cycles = profile.npu_wait_cycles;
    inference.softmax_cycles = profile.softmax_cycles;
    if (status == RS_OK) {
        for (uint32_t layer = 0; keeps_layers && layer < LAYERS; ++layer) inference.digests[layer] = digest(outputs[layer]);
        for (uint32_t i = 0; i < COUNT(kept); ++i) inference.kept_digests[i] = digest(kept[i]);
        inference.guard_digests = 0;
        for (uint32_t i = 0; i < COUNT(guards); ++i) inference.guard_digests += digest(guards[i]);
    }
    inference.call_cycles = hil_cycles() - called;
    return (hil_reply_t){&inference, offsetof(__typeof__(inference), output) + sizeof inference.output};
}

/* One job per layer, each digested before its memory is used again. It stops at a job that fails. */
HARNESS_CODE static hil_reply_t step(uint32_t job_id, rs_timeout_t polls, uint32_t poison)
{
    uint32_t count = 0, before[COUNT(watched[0])];
    uint64_t unused;
    steps.last_job = (hil_job_report_t){.outcome = prepare(poison, &unused)};
    hil_cache_flush((uintptr_t)&hil_plan, sizeof hil_plan);
    for (; steps.last_job.outcome == RS_OK && count < LAYERS; ++count) {
        hil_fill(start_of(outputs[count]), outputs[count].size, poison);
        hil_cache_flush((uintptr_t)start_of(outputs[count]), outputs[count].size);
        for (uint32_t i = 0; i < COUNT(before); ++i) before[i] = digest(watched[count][i]);
        uint32_t descriptor = (uint32_t)(uintptr_t)hil_plan.workspace.descriptors[count];
        hil_job_run(&steps.last_job, descriptor, 1, job_id + count, polls);
        const char *counters = (const char *)&steps.last_job.counters + offsetof(rs_npu_counters_t, active_cycles);
        __builtin_memcpy(steps.layers[count].counters, counters, sizeof steps.layers[count].counters);
        steps.layers[count].digest = digest(outputs[count]);
        steps.layers[count].changed = 0;
        for (uint32_t i = 0; i < COUNT(before); ++i) {
            steps.layers[count].changed |= (uint32_t)(digest(watched[count][i]) != before[i]) << i;
        }
    }
    return (hil_reply_t){&steps, sizeof steps.last_job + count * sizeof steps.layers[0]};
}

HARNESS_CODE hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    if (arguments[0] == STEP) return step(arguments[1], arguments[2], arguments[3]);
    return infer(arguments[1], arguments[2], arguments[3], arguments[4] != 0);
}
