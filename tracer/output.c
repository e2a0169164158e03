/* The trace file of this process. Memory stays the same however long the trace gets. */

#include "tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* An operation is defined once for a slot, and events name the slot. A newer one may take it over. */
#define SLOTS 8192
/* A longer name is cut. CUTLASS's mangled names reach a few thousand characters. */
#define LONGEST_NAME 16000
/* Eager loading of PyTorch hands over 1.2 GB of cubins. */
#define MOST_CUBIN_BYTES (UINT64_C(2) << 30)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static int trace = -1, cubins = -1;
static uint64_t origin, cubin_bytes;
static uint64_t slots[SLOTS];
static char buffer[1 << 16];
static size_t used;
static bool has_lost_lines;

static bool write_all(int file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

/* After a failed write nothing more is written, so the trace never ends with the mark of a whole one. */
static void drain(void) {
    if (!has_lost_lines) has_lost_lines = !write_all(trace, buffer, used);
    used = 0;
}

/* Appends a line: the formatted fields, and then a text in which line breaks become spaces. */
__attribute__((format(printf, 2, 3))) static void append(const char *text, const char *format, ...) {
    if (sizeof buffer - used < LONGEST_NAME + 512) drain();
    va_list fields;
    va_start(fields, format);
    used += (size_t)vsnprintf(buffer + used, 500, format, fields);
    va_end(fields);
    for (size_t index = 0; text && text[index] && index < LONGEST_NAME; index++) {
        buffer[used++] = text[index] == '\n' ? ' ' : text[index];
    }
    buffer[used++] = '\n';
}

static int create(const char *dir, const char *ending) {
    char path[PATH_MAX];
    /* Processes in different containers can share an id, but not a start time as well. */
    snprintf(path, sizeof path, "%s/%d-%" PRIu64 ".%s", dir, (int)getpid(), origin, ending);
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

bool trace_open(void) {
    const char *dir = getenv("PERF_GATE_TRACE_DIR");
    if (!dir || owner) return false;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    origin = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    trace = create(dir, "trace");
    if (trace < 0) return false;
    if (getenv("PERF_GATE_TRACE_CUBINS")) cubins = create(dir, "cubins");
    append(NULL, "perf-gate-trace 1 %" PRIu64, origin);
    drain();
    owner = getpid();
    return true;
}

/* A child that was forked after CUDA started has our state, but must not touch the trace or CUPTI. */
bool trace_is_open(void) { return owner == getpid(); }

void trace_note(const char *keyword, const char *text) {
    if (!trace_is_open()) return;
    pthread_mutex_lock(&mutex);
    append(text, "%s%s", keyword, text ? " " : "");
    drain();
    pthread_mutex_unlock(&mutex);
}

/* FNV-1a. */
static uint64_t hashed(uint64_t hash, const char *text) {
    for (; *text; text++) hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

void trace_event(const char *description, const char *name, uint32_t correlation, uint64_t start, uint64_t end) {
    uint64_t hash = hashed(hashed(UINT64_C(0xcbf29ce484222325), description), name);
    unsigned slot = (unsigned)(hash >> 24) % SLOTS;
    if (!trace_is_open()) return;
    pthread_mutex_lock(&mutex);
    if (slots[slot] != hash) {
        slots[slot] = hash;
        append(name, "op %u %s ", slot, description);
    }
    append(NULL, "e %u %" PRIu32 " %" PRIu64 " %" PRIu64, slot, correlation, start > origin ? start - origin : 0,
           end > start ? end - start : 0);
    pthread_mutex_unlock(&mutex);
}

void trace_range(uint32_t before, uint32_t last, const char *name) {
    if (!trace_is_open()) return;
    pthread_mutex_lock(&mutex);
    append(name, "range %" PRIu32 " %" PRIu32 " ", before, last);
    pthread_mutex_unlock(&mutex);
}

/* The driver may free a cubin once it is loaded, so it cannot wait until one of its kernels is launched. */
void trace_cubin(const void *cubin, size_t size) {
    uint64_t length = size;
    if (!trace_is_open()) return;
    pthread_mutex_lock(&mutex);
    if (cubins >= 0 && cubin_bytes + length <= MOST_CUBIN_BYTES) {
        cubin_bytes += length;
        if (!write_all(cubins, &length, sizeof length) || !write_all(cubins, cubin, size)) {
            close(cubins);
            cubins = -1;
        }
    }
    pthread_mutex_unlock(&mutex);
}
