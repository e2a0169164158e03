/* Collects the GPU's work for the hook that times Python callables, in src/measure/ways/python.
 *
 * It takes only activity records, and only between a start and a stop. So it is no subscriber, and a
 * profiler of the program's own can have CUPTI at any other time. */

#include "tracer.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { DRIVER_CALL = 4, RUNTIME_CALL = 5, SYNCHRONIZATION = 38, STREAM_WAITS_FOR_EVENT = 2, CONTEXT_SYNCHRONIZE = 4 };
/* The records of calls serve only to find the polls. They slow a launch a little, so `time` is sampled without them.
 * CUPTI 13.0 accepts cuptiActivityEnableRuntimeApi for just the polls, but then gives no record of them. */
static const int KINDS[] = {CONCURRENT_KERNEL, MEMCPY, MEMSET, PEER_MEMCPY, SYNCHRONIZATION, DRIVER_CALL, RUNTIME_CALL};
#define BUFFER_BYTES (1 << 18)
/* The calls that only ask whether a stream or an event is done, by their ids in cupti_driver_cbid.h and
 * cupti_runtime_cbid.h. CUPTI gives them the same records as the calls that wait. */
static const uint32_t DRIVER_POLLS[] = {120, 125, 439}, RUNTIME_POLLS[] = {132, 138, 240};

enum span_kind { WORK, SET, WAIT, CONTEXT_WAIT, LOST, POLL };
struct span {
    /* `detail` is the size of a memset, or the correlation id of a wait or a poll. */
    uint64_t start, end, detail, kind;
};

static struct {
    int (*register_buffers)(buffer_request request, buffer_return complete);
    int (*register_clock)(uint64_t (*clock)(void));
    int (*enable)(int kind), (*disable)(int kind);
    int (*next_record)(uint8_t *buffer, size_t valid, const void **record);
    int (*dropped)(void *context, uint32_t stream, size_t *count);
    int (*flush)(uint32_t flags);
} cupti;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct span *spans;
static size_t count, capacity;

static void add(struct span span) {
    if (count == capacity) {
        size_t larger = capacity ? 2 * capacity : 4096;
        struct span *moved = realloc(spans, larger * sizeof *spans);
        if (!moved) abort();
        spans = moved, capacity = larger;
    }
    spans[count++] = span;
}

static bool is_poll(uint32_t kind, uint32_t id) {
    const uint32_t *polls = kind == DRIVER_CALL ? DRIVER_POLLS : RUNTIME_POLLS;
    return id == polls[0] || id == polls[1] || id == polls[2];
}

static void add_record(const void *record) {
    uint32_t kind = FIELD(uint32_t, record, 0);
    if (kind == SYNCHRONIZATION) {
        uint32_t type = FIELD(uint32_t, record, 4);
        struct span wait = {.detail = FIELD(uint32_t, record, 24), .kind = type == CONTEXT_SYNCHRONIZE ? CONTEXT_WAIT : WAIT};
        if (type != STREAM_WAITS_FOR_EVENT) add(wait);
    } else if (kind == DRIVER_CALL || kind == RUNTIME_CALL) {
        if (is_poll(kind, FIELD(uint32_t, record, 4))) add((struct span){.detail = FIELD(uint32_t, record, 32), .kind = POLL});
    } else if (kind == CONCURRENT_KERNEL || kind == MEMSET || kind == PEER_MEMCPY || (kind == MEMCPY && stays_on_device(record))) {
        uint64_t start = FIELD(uint64_t, record, 16), end = FIELD(uint64_t, record, 24);
        uint64_t bytes = kind == MEMSET ? FIELD(uint64_t, record, 8) : 0;
        add((struct span){start, end, bytes, end == 0 ? LOST : kind == MEMSET ? SET : WORK});
    }
}

static void request_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void complete_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
    (void)size;
    const void *record = NULL;
    size_t dropped = 0;
    take_lock(&mutex);
    while (valid > 0 && cupti.next_record(buffer, valid, &record) == 0) add_record(record);
    if (cupti.dropped(context, stream, &dropped) == 0 && dropped > 0) add((struct span){.kind = LOST});
    release_lock(&mutex);
    free(buffer);
}

static bool load(void *library) {
#define LOAD(member, name) (*(void **)&cupti.member = dlsym(library, name))
    LOAD(register_clock, "cuptiActivityRegisterTimestampCallback");
    return LOAD(register_buffers, "cuptiActivityRegisterCallbacks") && LOAD(enable, "cuptiActivityEnable") &&
           LOAD(disable, "cuptiActivityDisable") && LOAD(next_record, "cuptiActivityGetNextRecord") &&
           LOAD(dropped, "cuptiActivityGetNumDroppedRecords") && LOAD(flush, "cuptiActivityFlushAll");
}

/* Gives 0, or CUPTI's error, or -1 if there is no libcupti. */
EXPORTED int perf_gate_timer_start(void) {
    if (!cupti.flush && !with_cupti(load)) return -1;
    count = 0;
    /* PyTorch's profiler leaves CUPTI counting in the CPU's ticks. */
    if (cupti.register_clock) cupti.register_clock(wall_clock);
    int error = cupti.register_buffers(request_buffer, complete_buffer);
    for (size_t index = 0; !error && index < sizeof KINDS / sizeof *KINDS; index++) error = cupti.enable(KINDS[index]);
    return error;
}

/* Gives all spans since the start. The GPU must be idle, and they are valid until it gets more work. */
EXPORTED size_t perf_gate_timer_collect(const struct span **all) {
    enum { FORCED = 1 };
    cupti.flush(FORCED);
    *all = spans;
    return count;
}

EXPORTED void perf_gate_timer_stop(void) {
    const struct span *unused;
    for (size_t index = 0; index < sizeof KINDS / sizeof *KINDS; index++) cupti.disable(KINDS[index]);
    /* A buffer of ours must not be handed to the next profiler. */
    perf_gate_timer_collect(&unused);
}
