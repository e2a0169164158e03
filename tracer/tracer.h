/* The library that perf-gate injects into a CUDA program, to record what it does on the GPU.
 *
 * It uses CUPTI's activity records and callbacks only. Neither reads a counter or sets a clock.
 * Each process writes lines to a file of its own in $PERF_GATE_TRACE_DIR. src/formats/trace.rs
 * reads them, and describes each kind of line. */

#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* CUPTI's kinds of record, and its ways to hand them over. */
enum { MEMCPY = 1, MEMSET = 2, CONCURRENT_KERNEL = 10, PEER_MEMCPY = 22 };
#define FIELD(type, record, offset) (*(type const *)((const char *)(record) + (offset)))
typedef void (*buffer_request)(uint8_t **buffer, size_t *size, size_t *most_records);
typedef void (*buffer_return)(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);

/* output.c. The `trace_` functions, but for the first, do nothing unless this very process has opened its trace. */

bool trace_open(void);
bool trace_is_open(void);
/* Writes a line that ends with a text, which may be NULL. It reaches the file at once. */
void trace_note(const char *keyword, const char *text);
/* Writes one use of an operation, which `description` and `name` together define. */
void trace_event(const char *description, const char *name, uint32_t correlation, uint64_t start, uint64_t end);
/* Writes an NVTX range, which holds the driver calls after `before` and up to `last`. */
void trace_range(uint32_t before, uint32_t last, const char *name);
/* Keeps a module's cubin, if perf-gate has asked for them. */
void trace_cubin(const void *cubin, size_t size);

/* Goes on with an FNV-1a hash. */
uint64_t hashed(uint64_t hash, const char *text);

/* Every mutex is taken through these, so that a thread can tell that a signal interrupted it within the tracer. */
void take_lock(pthread_mutex_t *lock);
void release_lock(pthread_mutex_t *lock);
bool holds_a_lock(void);

/* library.c */

/* Loads libcupti, and has `use` try it. The next copy is tried for as long as that gives false. */
bool with_cupti(bool (*use)(void *library));

/* cupti.c */

/* The correlation id of the latest driver call of any thread. Ids rise in the order of the calls. */
uint32_t latest_correlation(void);
/* Whether this thread is capturing a graph, so that what it launches does not run. */
bool is_capturing(void);
/* Nanoseconds since 1970, in which CUPTI gives its times too. */
uint64_t wall_clock(void);
/* Whether the record of a copy names no memory of the host's. */
bool stays_on_device(const void *copy);
