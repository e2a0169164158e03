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
static char trace_path[PATH_MAX], cubins_path[PATH_MAX];
static uint64_t origin, cubin_bytes;
static uint64_t slots[SLOTS];
static char buffer[1 << 16];
static size_t used;
static bool has_lost_lines, is_marked_whole;

static __thread int locks_held;

void take_lock(pthread_mutex_t *lock) {
    locks_held++;
    pthread_mutex_lock(lock);
}

void release_lock(pthread_mutex_t *lock) {
    pthread_mutex_unlock(lock);
    locks_held--;
}

bool holds_a_lock(void) { return locks_held > 0; }

/* No descriptor is kept, since a program may close it, and its next file would then get the trace. */
static bool append_to(const char *path, const void *bytes, size_t size) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0) return false;
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(file, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR) break;
        if (written > 0) done += (size_t)written;
    }
    close(file);
    return done == size;
}

/* A trace that has lost lines is emptied, so that an earlier mark cannot make it look whole. */
static void drain(void) {
    if (!has_lost_lines && !append_to(trace_path, buffer, used)) has_lost_lines = truncate(trace_path, 0) == 0;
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

bool trace_open(void) {
    const char *dir = getenv("PERF_GATE_TRACE_DIR");
    if (!dir || owner) return false;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    origin = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    /* Processes in different containers can share an id, but not a start time as well. */
    snprintf(trace_path, PATH_MAX, "%s/%d-%" PRIu64 ".trace", dir, (int)getpid(), origin);
    if (getenv("PERF_GATE_TRACE_CUBINS")) snprintf(cubins_path, PATH_MAX, "%s/%d-%" PRIu64 ".cubins", dir, (int)getpid(), origin);
    append(NULL, "perf-gate-trace 1 %" PRIu64, origin);
    drain();
    owner = getpid();
    return true;
}

/* A child that was forked after CUDA started has our state, but must not touch the trace or CUPTI. */
bool trace_is_open(void) { return owner == getpid(); }

void trace_note(const char *keyword, const char *text) {
    if (!trace_is_open()) return;
    take_lock(&mutex);
    append(text, "%s%s", keyword, text ? " " : "");
    is_marked_whole = strcmp(keyword, "whole") == 0;
    drain();
    release_lock(&mutex);
}

uint64_t hashed(uint64_t hash, const char *text) {
    for (; *text; text++) hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

void trace_event(const char *description, const char *name, uint32_t correlation, uint64_t start, uint64_t end) {
    uint64_t hash = hashed(hashed(UINT64_C(0xcbf29ce484222325), description), name);
    unsigned slot = (unsigned)(hash >> 24) % SLOTS;
    if (!trace_is_open()) return;
    take_lock(&mutex);
    if (slots[slot] != hash) {
        slots[slot] = hash;
        append(name, "op %u %s ", slot, description);
    }
    append(NULL, "e %u %" PRIu32 " %" PRIu64 " %" PRIu64, slot, correlation, start > origin ? start - origin : 0,
           end > start ? end - start : 0);
    release_lock(&mutex);
}

void trace_range(uint32_t before, uint32_t last, const char *name) {
    if (!trace_is_open()) return;
    take_lock(&mutex);
    append(name, "range %" PRIu32 " %" PRIu32 " ", before, last);
    /* No flush follows the end of a range that was open at the last one. */
    if (is_marked_whole) drain();
    release_lock(&mutex);
}

/* The driver may free a cubin once it is loaded, so it cannot wait until one of its kernels is launched. */
void trace_cubin(const void *cubin, size_t size) {
    uint64_t length = size;
    if (!trace_is_open()) return;
    take_lock(&mutex);
    if (cubins_path[0] && cubin_bytes + length <= MOST_CUBIN_BYTES) {
        cubin_bytes += length;
        if (!append_to(cubins_path, &length, sizeof length) || !append_to(cubins_path, cubin, size)) cubins_path[0] = 0;
    }
    release_lock(&mutex);
}
