/* Runs a generated plan, unchanged, and digests what it wrote and what it must leave alone.
 * harness/workloads/models/plan.py is its host, and guards.py beside it chooses the spans. */
#include <hil/cpu.h>
#include <hil/job.h>
#include <hil/module.h>
#include <stddef.h>

/* Defines PLAN(name) and PLAN_CONSTANT(name) for the plan's prefix, and includes its header.
 * Also IS_STAGED, CPU_STEPS and STATE_BYTES, which a simple plan's header does not have. */
#include "plan_names.h"

#define DESCRIPTORS PLAN_CONSTANT(DESCRIPTOR_COUNT)
#define LAYERS (DESCRIPTORS + CPU_STEPS)
#define PAGE 4096U
#define COUNT(array) (sizeof(array) / sizeof(array)[0])

/* The linker keeps these apart from the plan, whose size is a metric. */
#define HARNESS_CODE __attribute__((section(".harness.text")))
#define HARNESS_DATA __attribute__((section(".harness.rodata")))

enum { INFER, STEP, REPEAT };
/* Where an inference takes its state from. */
enum { STATE_KEPT, STATE_INITIAL, STATE_SENT };

typedef struct {
    int32_t offset; /* from the arena's start */
    uint32_t size;
} span_t;

/* Defines GUARD_BYTES, and the tables `poisoned`, `outputs`, `sources`, `guards`, `watched` and `on_cpu`. */
#include "plan_spans.h"

/* Padded so that the arena starts on a 4 KiB line. */
_Alignas(PAGE) struct {
    uint8_t padding[PAGE - offsetof(PLAN(workspace_t), arena) % PAGE];
    PLAN(workspace_t) workspace;
    uint8_t trailer[GUARD_BYTES];
} hil_plan;

_Static_assert(offsetof(PLAN(workspace_t), arena) == DESCRIPTORS * 128, "the arena must follow the descriptors");

/* The inputs of the last inference, and then the state that it began with. */
_Alignas(64) int8_t hil_input[PLAN_CONSTANT(INPUT_BYTES) + STATE_BYTES];
#define STATE_BEFORE (hil_input + PLAN_CONSTANT(INPUT_BYTES))

/* For the host: where the workspace and the arena lie in hil_plan. */
__attribute__((used, section(".facts"))) const uint32_t hil_plan_offsets[] = {
    sizeof hil_plan.padding,
    sizeof hil_plan.padding + offsetof(PLAN(workspace_t), arena),
};

static struct {
    hil_job_report_t job;
    uint64_t input_copy_cycles, npu_wait_cycles, softmax_cycles, inference_cycles, call_cycles;
    uint32_t source_digests, descriptors_digest, guard_digests; /* of several spans, the sum */
#if IS_STAGED
    uint32_t jobs_done;
    uint64_t cpu_step_cycles;
    uint32_t state_digest;
#endif
    uint32_t digests[LAYERS];
    int8_t output[PLAN_CONSTANT(OUTPUT_BYTES)];
} inference;

static struct {
    hil_job_report_t last_job;
    struct {
        uint8_t counters[10 * sizeof(uint64_t)]; /* of a step on the CPU, the first is its cycles */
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

HARNESS_CODE static uint32_t sum_of_digests(const span_t *spans, uint32_t count)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < count; ++i) sum += digest(spans[i]);
    return sum;
}

#if STATE_BYTES
HARNESS_CODE static void choose_state(uint32_t origin)
{
    if (origin != STATE_KEPT) PLAN(reset_state)(&hil_plan.workspace);
    if (origin == STATE_SENT) __builtin_memcpy(hil_plan.workspace.state, STATE_BEFORE, STATE_BYTES);
    else __builtin_memcpy(STATE_BEFORE, hil_plan.workspace.state, STATE_BYTES);
}
#else
#define choose_state(origin) (void)(origin)
#endif

/* `cycles` gets those of the plan's own part. */
HARNESS_CODE static rs_status_t prepare(uint32_t poison, uint64_t *cycles)
{
    PLAN(regions_t) regions;
    rs_status_t status = PLAN(default_regions)(&hil_plan.workspace, &regions);
    const uint64_t start = hil_cycles();
    if (status == RS_OK) status = PLAN(prepare)(&hil_plan.workspace, &regions, hil_input, PLAN_CONSTANT(INPUT_BYTES));
    *cycles = hil_cycles() - start;
    for (uint32_t i = 0; i < COUNT(poisoned); ++i) hil_fill(start_of(poisoned[i]), poisoned[i].size, poison);
    return status;
}

/* The timed inference. Cache maintenance before it is left to the plan, whose job that is. */
HARNESS_CODE static hil_reply_t infer(uint32_t job_id, rs_timeout_t polls, uint32_t poison, bool keeps_layers,
                                      uint32_t state)
{
    const uint64_t called = hil_cycles();
    PLAN(profile_t) profile = {0};
    hil_fill(&inference, sizeof inference, poison);
    choose_state(state);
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
#if IS_STAGED
    inference.jobs_done = profile.jobs_done;
    inference.cpu_step_cycles = profile.cpu_step_cycles;
#endif
#if STATE_BYTES
    inference.state_digest = hil_crc32(hil_plan.workspace.state, STATE_BYTES);
#endif
    if (status == RS_OK) {
        for (uint32_t layer = 0; keeps_layers && layer < LAYERS; ++layer) inference.digests[layer] = digest(outputs[layer]);
        inference.source_digests = sum_of_digests(sources, COUNT(sources));
        inference.descriptors_digest = digest((span_t){-(int32_t)DESCRIPTORS * 128, DESCRIPTORS * 128});
        inference.guard_digests = sum_of_digests(guards, COUNT(guards));
    }
    inference.call_cycles = hil_cycles() - called;
    return (hil_reply_t){&inference, offsetof(__typeof__(inference), output) + sizeof inference.output};
}

/* As the last inference was prepared. The state that it left stays for the next. */
HARNESS_CODE static rs_status_t prepare_again(uint32_t poison)
{
    uint64_t unused;
#if STATE_BYTES
    static int8_t left[STATE_BYTES];
    __builtin_memcpy(left, hil_plan.workspace.state, STATE_BYTES);
    choose_state(STATE_SENT);
    const rs_status_t status = prepare(poison, &unused);
    __builtin_memcpy(hil_plan.workspace.state, left, STATE_BYTES);
    return status;
#else
    return prepare(poison, &unused);
#endif
}

/* `jobs` counts the descriptors that have run. */
HARNESS_CODE static void run_layer(uint32_t layer, uint32_t *jobs, uint32_t job_id, rs_timeout_t polls)
{
#if CPU_STEPS
    if (on_cpu[layer]) {
        const uint64_t cycles[10] = {PLAN(cpu_step)(&hil_plan.workspace, layer - *jobs)};
        __builtin_memcpy(steps.layers[layer].counters, cycles, sizeof cycles);
        return;
    }
#endif
    hil_job_run(&steps.last_job, (uint32_t)(uintptr_t)hil_plan.workspace.descriptors[*jobs], 1, job_id + *jobs, polls);
    const char *counters = (const char *)&steps.last_job.counters + offsetof(rs_npu_counters_t, active_cycles);
    __builtin_memcpy(steps.layers[layer].counters, counters, sizeof steps.layers[layer].counters);
    ++*jobs;
}

/* One job or step per layer, each digested before its memory is used again. It stops at a job that fails. */
HARNESS_CODE static hil_reply_t step(uint32_t job_id, rs_timeout_t polls, uint32_t poison)
{
    uint32_t count = 0, jobs = 0, before[COUNT(watched[0])];
    steps.last_job = (hil_job_report_t){.outcome = prepare_again(poison)};
    hil_cache_flush((uintptr_t)&hil_plan, sizeof hil_plan);
    for (; steps.last_job.outcome == RS_OK && count < LAYERS; ++count) {
        hil_fill(start_of(outputs[count]), outputs[count].size, poison);
        hil_cache_flush((uintptr_t)start_of(outputs[count]), outputs[count].size);
        for (uint32_t i = 0; i < COUNT(before); ++i) before[i] = digest(watched[count][i]);
        run_layer(count, &jobs, job_id, polls);
        steps.layers[count].digest = digest(outputs[count]);
        steps.layers[count].changed = 0;
        for (uint32_t i = 0; i < COUNT(before); ++i) {
            steps.layers[count].changed |= (uint32_t)(digest(watched[count][i]) != before[i]) << i;
        }
    }
    return (hil_reply_t){&steps, sizeof steps.last_job + count * sizeof steps.layers[0]};
}

#ifdef REPEATS /* Only for timed windows, or every run would have to load it. */
static struct {
    hil_job_report_t last_job;
    uint64_t cycles;
    uint32_t done, jobs_done, differing; /* inferences; jobs of the last; outputs unlike the first */
    uint32_t digests[LAYERS];            /* of the last inference */
    int8_t first[PLAN_CONSTANT(OUTPUT_BYTES)];
} window;

/* The input that is in place, `count` times over. It stops at an inference that fails. */
HARNESS_CODE static hil_reply_t repeat(uint32_t job_id, rs_timeout_t polls, uint32_t count, bool digests)
{
    const span_t last = outputs[LAYERS - 1];
    PLAN(regions_t) regions;
    PLAN(profile_t) profile = {0};
    rs_status_t status = PLAN(default_regions)(&hil_plan.workspace, &regions);
    window.done = window.differing = 0;
    const uint64_t start = hil_cycles();
    while (status == RS_OK && window.done < count) {
        int8_t *const output = window.done ? inference.output : window.first;
        /* What the inference before left must not pass for this one's. */
        hil_fill(start_of(last), last.size, 0x5A3C96E1U + window.done * 0x01010101U);
        hil_cache_flush((uintptr_t)start_of(last), last.size);
        choose_state(STATE_SENT);
        status = PLAN(prepare)(&hil_plan.workspace, &regions, hil_input, PLAN_CONSTANT(INPUT_BYTES));
        if (status != RS_OK) break;
        hil_job_acknowledge();
        const uint32_t id = job_id + window.done % 2 * DESCRIPTORS;
        status = PLAN(execute)(&hil_plan.workspace, id, polls, output, sizeof window.first, &profile);
        if (status != RS_OK) break;
        int8_t difference = 0;
        for (uint32_t i = 0; i < sizeof window.first; ++i) difference |= output[i] ^ window.first[i];
        window.differing += difference != 0;
        ++window.done;
    }
    window.cycles = hil_cycles() - start;
    hil_job_describe(&window.last_job, status);
    window.last_job.counters = profile.counters;
#if IS_STAGED
    window.jobs_done = profile.jobs_done;
#endif
    for (uint32_t layer = 0; digests && layer < LAYERS; ++layer) window.digests[layer] = digest(outputs[layer]);
    return (hil_reply_t){&window, offsetof(__typeof__(window), first) + sizeof window.first};
}
#endif

HARNESS_CODE hil_reply_t hil_module_main(const uint32_t arguments[HIL_MODULE_ARGUMENTS])
{
    if (arguments[0] == STEP) return step(arguments[1], arguments[2], arguments[3]);
#ifdef REPEATS
    if (arguments[0] == REPEAT) return repeat(arguments[1], arguments[2], arguments[3], arguments[4] & 1);
#endif
    return infer(arguments[1], arguments[2], arguments[3], arguments[4] & 1, arguments[4] >> 1);
}
