/* Subscribes to CUPTI, and turns its records and callbacks into the trace.
 *
 * No CUDA header is needed. The numbers and byte offsets here are the same from CUDA 12.0 to 13.5. */

#include "tracer.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DRIVER_DOMAIN = 1, RESOURCE_DOMAIN = 3, MODULE_LOADED = 6 };
enum { API_ENTER = 0, MULTIPLE_SUBSCRIBERS = 39, PAGEABLE_MEMORY = 1 };

#define BUFFER_BYTES (1 << 20)
/* The flushing thread looks this often, and at exit unfinished kernels get this many looks. */
#define TICK_US 20000
#define TICKS_AT_EXIT 250

typedef void (*callback)(void *user, int domain, uint32_t id, const void *data);

static struct {
    int (*subscribe)(void **subscriber, callback on_call, void *user);
    int (*enable_domain)(uint32_t enable, void *subscriber, int domain);
    int (*enable_callback)(uint32_t enable, void *subscriber, int domain, uint32_t id);
    int (*register_buffers)(buffer_request request, buffer_return complete);
    int (*enable_activity)(int kind);
    int (*next_record)(uint8_t *buffer, size_t valid, const void **record);
    int (*dropped)(void *context, uint32_t stream, size_t *count);
    int (*flush)(uint32_t flags);
} cupti;

static _Atomic uint32_t latest, latest_work, latest_graph, latest_recorded, awaited_graph;
static _Atomic(const void *) graph_stream;
/* The launches outside graphs that were made, and those of them that CUPTI has reported. */
static _Atomic uint64_t launched, reported;
/* The captures in progress, and the streams that may be part of them. Any others go on running. */
#define MOST_CAPTURED 64
static int captures, captured_count;
static const void *captured[MOST_CAPTURED];
static __thread int own_captures;
/* Whether work has been given to the GPU since the trace was last marked as whole. */
static _Atomic bool is_busy;
static _Atomic bool has_exited;
static pthread_mutex_t marking = PTHREAD_MUTEX_INITIALIZER, flushing = PTHREAD_MUTEX_INITIALIZER;
static bool flushes_at_each_wait;
static int last_error;

uint32_t latest_correlation(void) { return latest; }

bool is_capturing(void) { return own_captures > 0; }

uint64_t wall_clock(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static const char *direction_of(const void *copy) {
    switch (FIELD(uint8_t, copy, 4)) {
    case 1:
    case 3: return "host to device";
    case 2:
    case 4: return "device to host";
    case 9: return "host to host";
    default: return "device to device";
    }
}

bool stays_on_device(const void *copy) { return !strstr(direction_of(copy), "host"); }

/* A dependent launch starts before the kernel ahead of it in its stream has ended. That time counts only once. */
static uint64_t start_after_last(uint32_t stream, uint64_t start, uint64_t end) {
    static struct {
        uint32_t stream;
        uint64_t start, end;
    } streams[256], *last;
    take_lock(&marking);
    last = &streams[stream % 256];
    bool overlaps = last->stream == stream && last->start <= start && start < last->end;
    uint64_t own_start = overlaps ? last->end : start;
    last->stream = stream, last->start = start, last->end = end > own_start ? end : own_start;
    release_lock(&marking);
    return own_start;
}

static void write_record(const void *record) {
    uint32_t kind = FIELD(uint32_t, record, 0), correlation;
    uint64_t start = FIELD(uint64_t, record, 16), end = FIELD(uint64_t, record, 24);
    const char *name;
    char description[200];
    if (kind == CONCURRENT_KERNEL) {
        const int32_t *shape = &FIELD(int32_t, record, 52);
        snprintf(description, sizeof description, "kernel %d %d %d %d %d %d %d %d", FIELD(uint16_t, record, 6),
                 FIELD(int32_t, record, 76) + FIELD(int32_t, record, 80), shape[0], shape[1], shape[2], shape[3],
                 shape[4], shape[5]);
        correlation = FIELD(uint32_t, record, 92);
        name = FIELD(const char *, record, 104);
        if (FIELD(uint32_t, record, 156) == 0) reported++;
        start = start_after_last(FIELD(uint32_t, record, 48), start, end);
    } else if (kind == MEMCPY || kind == PEER_MEMCPY || kind == MEMSET) {
        bool is_pageable = kind == MEMCPY && (FIELD(uint8_t, record, 5) == PAGEABLE_MEMORY || FIELD(uint8_t, record, 6) == PAGEABLE_MEMORY);
        snprintf(description, sizeof description, "copy %" PRIu64 " %d", FIELD(uint64_t, record, 8), is_pageable);
        correlation = FIELD(uint32_t, record, kind == PEER_MEMCPY ? 60 : 44);
        name = kind == MEMSET ? "memset" : direction_of(record);
    } else {
        return;
    }
    if (correlation > latest_recorded) latest_recorded = correlation;
    /* CUPTI gives no times at all where it could not take them. */
    if (end == 0) trace_note("fault", "untimed");
    trace_event(description, name ? name : "?", correlation, start, end);
}

static void request_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void complete_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid) {
    (void)size;
    const void *record = NULL;
    while (valid > 0 && cupti.next_record(buffer, valid, &record) == 0) write_record(record);
    size_t dropped = 0;
    if (cupti.dropped(context, stream, &dropped) == 0 && dropped > 0) trace_note("fault", "dropped");
    free(buffer);
}

/* Fetches the finished records, and marks the trace as whole if no launch is still unreported. */
static void flush(void) {
    take_lock(&flushing);
    uint32_t work = latest_work, awaited = awaited_graph;
    if (!has_exited) cupti.flush(0);
    take_lock(&marking);
    /* A graph of host nodes gives no record, so a wait for it counts as well. */
    bool has_graph_ended = latest_recorded >= latest_graph || awaited >= latest_graph;
    if (work == latest_work && reported >= launched && has_graph_ended) {
        is_busy = false;
        trace_note("whole", NULL);
    }
    release_lock(&marking);
    release_lock(&flushing);
}

/* The mark reaches the file before the work starts, so a trace that is cut by a kill never looks whole. */
static void note_work(uint32_t correlation) {
    take_lock(&marking);
    latest_work = correlation;
    if (!is_busy) trace_note("busy", NULL);
    is_busy = true;
    release_lock(&marking);
}

enum call { UNSEEN, OTHER, LAUNCH, GRAPH_LAUNCH, ASYNC_COPY, WAIT, ALLOCATION, BEGIN_CAPTURE, END_CAPTURE, JOIN, INSTANTIATE };

static enum call classify(const char *name) {
    static const struct {
        const char *start;
        enum call call;
    } CALLS[] = {
        {"cuLaunchKernel", LAUNCH},       {"cuLaunchCooperativeKernel", LAUNCH},   {"cuGraphLaunch", GRAPH_LAUNCH},
        {"cuStreamSynchronize", WAIT},    {"cuCtxSynchronize", WAIT},              {"cuEventSynchronize", WAIT},
        {"cuMemAlloc", ALLOCATION},       {"cuMemFree", ALLOCATION},               {"cuMemHostAlloc", ALLOCATION},
        {"cuMemCreate", ALLOCATION},      {"cuMemHostRegister", ALLOCATION},       {"cuMemset", ASYNC_COPY},
        {"cuMemcpyDtoD", ASYNC_COPY},     {"cuStreamBeginCapture", BEGIN_CAPTURE}, {"cuStreamEndCapture", END_CAPTURE},
        {"cuStreamWaitEvent", JOIN},      {"cuGraphInstantiateWith", INSTANTIATE},
    };
    for (size_t index = 0; index < sizeof CALLS / sizeof *CALLS; index++) {
        if (strncmp(name, CALLS[index].start, strlen(CALLS[index].start)) == 0) return CALLS[index].call;
    }
    /* Any other copy that is not asynchronous waits for the GPU. */
    if (strncmp(name, "cuMemcpy", strlen("cuMemcpy")) == 0) return strstr(name, "Async") ? ASYNC_COPY : WAIT;
    return OTHER;
}

static bool starts_with(const char *text, const char *start) { return strncmp(text, start, strlen(start)) == 0; }

/* The stream among the arguments of a launch, or of a call whose first argument it is. */
static const void *stream_of(enum call call, const char *name, const void *arguments) {
    if (!arguments) return NULL;
    if (starts_with(name, "cuLaunchKernelEx")) return FIELD(const void *, FIELD(const void *, arguments, 0), 32);
    return FIELD(const void *, arguments, call == LAUNCH ? 40 : call == GRAPH_LAUNCH ? 8 : 0);
}

/* Follows the captures through a call that has worked, and says whether its stream is part of one. */
static bool is_captured(enum call call, const void *stream) {
    take_lock(&marking);
    if (call == BEGIN_CAPTURE) captures++, own_captures++;
    if (call == END_CAPTURE && own_captures > 0) own_captures--;
    if (call == END_CAPTURE && captures > 0 && --captures == 0) captured_count = 0;
    bool is_known = captured_count == MOST_CAPTURED;
    for (int index = 0; index < captured_count; index++) is_known |= captured[index] == stream;
    /* A stream joins a capture by waiting for one of its events. */
    if (!is_known && captures > 0 && (call == BEGIN_CAPTURE || call == JOIN)) captured[captured_count++] = stream;
    release_lock(&marking);
    return is_known;
}

/* Counts the work that a successful call has started, or has waited for. */
static void count_work(enum call call, const char *name, const void *arguments, uint32_t correlation) {
    enum { DEVICE_LAUNCH = 4 };
    if (call == WAIT) {
        bool is_of_graph = starts_with(name, "cuStream") && stream_of(call, name, arguments) == graph_stream;
        if ((is_of_graph || starts_with(name, "cuCtx")) && latest_graph < correlation) awaited_graph = latest_graph;
    } else if (call == INSTANTIATE && arguments) {
        const void *flags = strstr(name, "Params") ? FIELD(const void *, arguments, 16) : &FIELD(uint64_t, arguments, 16);
        if (FIELD(uint64_t, flags, 0) & DEVICE_LAUNCH) trace_note("device-graph", NULL);
    } else if (call == LAUNCH || call == GRAPH_LAUNCH || call == BEGIN_CAPTURE || call == END_CAPTURE || call == JOIN) {
        const void *stream = stream_of(call, name, arguments);
        if (is_captured(call, stream)) return;
        if (call == LAUNCH) launched++;
        if (call == GRAPH_LAUNCH) {
            graph_stream = stream;
            latest_graph = correlation;
        }
    }
}

static void on_driver_call(uint32_t id, const void *data) {
    static _Atomic uint8_t known[2048];
    const char *name = FIELD(const char *, data, 8);
    uint32_t correlation = FIELD(uint32_t, data, 64);
    uint64_t *started = FIELD(uint64_t *, data, 56);
    if (id >= sizeof known || !name) return;
    if (known[id] == UNSEEN) known[id] = classify(name);
    enum call call = known[id];

    if (FIELD(int, data, 0) == API_ENTER) {
        if (correlation > latest) latest = correlation;
        if (call != OTHER) note_work(correlation);
        if (call == WAIT || call == ALLOCATION) *started = wall_clock();
        return;
    }
    const int *result = FIELD(const int *, data, 24);
    if (!result || *result == 0) count_work(call, name, FIELD(const void *, data, 16), correlation);
    if (call == WAIT || call == ALLOCATION) trace_event(call == WAIT ? "sync" : "allocation", name, correlation, *started, wall_clock());
    /* A long call may have been marked as whole while it ran. */
    if (call != OTHER) note_work(correlation);
    if (call == WAIT && flushes_at_each_wait) flush();
}

static void on_call(void *user, int domain, uint32_t id, const void *data) {
    (void)user;
    if (has_exited || !trace_is_open()) return;
    if (domain == DRIVER_DOMAIN) {
        on_driver_call(id, data);
    } else if (domain == RESOURCE_DOMAIN && id == MODULE_LOADED) {
        const void *module = FIELD(const void *, data, 16);
        trace_cubin(FIELD(const void *, module, 16), FIELD(size_t, module, 8));
    }
}

/* A server ends by a signal, and so runs no exit handler. This flushes whenever the program pauses. */
static void *flush_when_idle(void *unused) {
    for (uint32_t seen = latest_work;; seen = latest_work) {
        usleep(TICK_US);
        if (is_busy && seen == latest_work) flush();
    }
    return unused;
}

static void flush_at_exit(void *unused) {
    (void)unused;
    if (!trace_is_open()) return;
    /* A signal handler that calls `exit` may have interrupted this thread in the tracer. The trace is then cut. */
    if (holds_a_lock()) {
        has_exited = true;
        return;
    }
    flush();
    for (int tick = 0; is_busy && tick < TICKS_AT_EXIT; tick++) {
        usleep(TICK_US);
        flush();
    }
    if (is_busy) trace_note("fault", "unreported");
    /* CUPTI is about to be torn down. What later exit handlers free or wait for is not the program's work. */
    take_lock(&flushing);
    has_exited = true;
    release_lock(&flushing);
}

/* The hook that times Python callables ends its forked copies with no exit handler, and calls this first. */
EXPORTED void perf_gate_trace_end(void) { flush_at_exit(NULL); }

/* Whether this process was forked and has not called exec. Python ends such a worker with no exit handler. */
static bool is_forked_worker(void) {
    enum { FLAGS_FIELD = 7, FORKED_WITHOUT_EXEC = 0x40 };
    char stat[1024] = {0};
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    const char *field = read(file, stat, sizeof stat - 1) > 0 ? strrchr(stat, ')') : NULL;
    close(file);
    for (int index = 0; field && index < FLAGS_FIELD; index++) field = strchr(field + 1, ' ');
    unsigned long flags = 0;
    while (field && *++field >= '0' && *field <= '9') flags = 10 * flags + (unsigned long)(*field - '0');
    return flags & FORKED_WITHOUT_EXEC;
}

static bool subscribe(void *library) {
    if (last_error == MULTIPLE_SUBSCRIBERS) return false;
#define LOAD(member, name) (*(void **)&cupti.member = dlsym(library, name))
    bool is_complete = LOAD(subscribe, "cuptiSubscribe") && LOAD(enable_domain, "cuptiEnableDomain") &&
                       LOAD(enable_callback, "cuptiEnableCallback") &&
                       LOAD(register_buffers, "cuptiActivityRegisterCallbacks") &&
                       LOAD(enable_activity, "cuptiActivityEnable") && LOAD(next_record, "cuptiActivityGetNextRecord") &&
                       LOAD(dropped, "cuptiActivityGetNumDroppedRecords") && LOAD(flush, "cuptiActivityFlushAll");
    if (!is_complete) return false;
    void *subscriber;
    int error = cupti.subscribe(&subscriber, on_call, NULL);
    if (!error) error = cupti.register_buffers(request_buffer, complete_buffer);
    /* The plain kind of kernel record would serialise the kernels, so it must never be enabled. */
    const int kinds[] = {CONCURRENT_KERNEL, MEMCPY, MEMSET, PEER_MEMCPY};
    for (size_t index = 0; !error && index < sizeof kinds / sizeof *kinds; index++) error = cupti.enable_activity(kinds[index]);
    if (!error) error = cupti.enable_domain(1, subscriber, DRIVER_DOMAIN);
    if (!error) error = cupti.enable_callback(1, subscriber, RESOURCE_DOMAIN, MODULE_LOADED);
    last_error = error;
    return !error;
}

/* glibc's `atexit` is not in the shared library, and is only a wrapper of this. */
int __cxa_atexit(void (*handler)(void *), void *argument, void *library);

/* The driver calls this when CUDA starts. It always succeeds, so that the program runs even if it is not traced. */
EXPORTED int InitializeInjection(void) {
    if (!trace_open()) return 1;
    if (!with_cupti(subscribe)) {
        char code[32];
        snprintf(code, sizeof code, "error %d", last_error);
        trace_note("fault", last_error == 0 ? "no-cupti" : last_error == MULTIPLE_SUBSCRIBERS ? "rival" : code);
        return 1;
    }
    flushes_at_each_wait = is_forked_worker();
    __cxa_atexit(flush_at_exit, NULL, NULL);

    /* The program's signals must keep going to its own threads. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, flush_when_idle, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 1;
}
