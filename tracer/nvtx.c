/* NVTX ranges. Each copy of NVTX in the process lets this file fill in its table of functions.
 *
 * A range is recorded as the span of driver calls that were made while it was open, by any thread.
 * So it also holds the kernels that PyTorch's autograd thread launches. */

#include "tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* These are NVTX's own numbers. */
enum { CALLBACKS_TABLE = 1, CORE = 1, CORE2 = 5 };
enum { START_EX = 4, START_A = 5, END = 7, PUSH_EX = 8, PUSH_A = 9, PUSH_W = 10, POP = 11 };
enum { DOMAIN_START_EX = 2, DOMAIN_END = 3, DOMAIN_PUSH_EX = 4, DOMAIN_POP = 5, REGISTER_A = 10, CREATE_A = 12 };
enum { ASCII_MESSAGE = 1, REGISTERED_MESSAGE = 3 };

typedef void (*function)(void);

struct callbacks {
    size_t size;
    int (*table_of)(int module, function ***table, unsigned *count);
};

struct attributes {
    char unused[32];
    int32_t message_type;
    const char *message;
};

struct range {
    const void *domain;
    uint32_t before;
    bool began_in_capture;
    char name[251];
};

/* Ranges that are nested deeper than this are not recorded. */
#define DEEPEST 32
static __thread struct range stack[DEEPEST];
static __thread int depth;

static const char *message_of(const struct attributes *attributes) {
    bool is_text = attributes && (attributes->message_type == ASCII_MESSAGE || attributes->message_type == REGISTERED_MESSAGE);
    return is_text ? attributes->message : NULL;
}

static void begin(struct range *range, const char *name) {
    range->before = latest_correlation();
    range->began_in_capture = is_capturing();
    snprintf(range->name, sizeof range->name, "%s", name ? name : "");
}

/* A range in code that is being captured holds no work, and the graph's replays run no such code. */
static void finish(const struct range *range) {
    if (range->began_in_capture && is_capturing()) {
        trace_note("captured", range->name);
    } else {
        trace_range(range->before, latest_correlation(), range->name);
    }
}

static int push_in(const void *domain, const char *name) {
    if (depth < DEEPEST) {
        stack[depth].domain = domain;
        begin(&stack[depth], name);
    }
    return depth++;
}

/* Each domain has a stack of its own, so this closes the latest range of one. */
static int pop_in(const void *domain) {
    if (depth > DEEPEST) return --depth;
    int index = depth - 1;
    while (index >= 0 && stack[index].domain != domain) index--;
    if (index < 0) return -1;
    finish(&stack[index]);
    memmove(&stack[index], &stack[index + 1], (size_t)(--depth - index) * sizeof *stack);
    return depth;
}

static int push(const char *name) { return push_in(NULL, name); }
static int pop(void) { return pop_in(NULL); }

/* The hook that times Python callables marks its calls through these, in a domain that no program has. */
static const char OWN_DOMAIN;
EXPORTED void perf_gate_range_push(const char *name) { push_in(&OWN_DOMAIN, name); }
EXPORTED void perf_gate_range_pop(void) { pop_in(&OWN_DOMAIN); }

static uint64_t start(const char *name) {
    struct range *range = malloc(sizeof *range);
    if (range) begin(range, name);
    return (uintptr_t)range;
}

static void end(uint64_t id) {
    struct range *range = (struct range *)(uintptr_t)id;
    if (range) finish(range);
    free(range);
}

static int push_ex(const struct attributes *attributes) { return push(message_of(attributes)); }
static int push_unnamed(void) { return push(NULL); }
static uint64_t start_ex(const struct attributes *attributes) { return start(message_of(attributes)); }
static int domain_push(void *domain, const struct attributes *attributes) { return push_in(domain, message_of(attributes)); }
static uint64_t domain_start(void *domain, const struct attributes *attributes) { return (void)domain, start_ex(attributes); }
static void domain_end(void *domain, uint64_t id) { (void)domain, end(id); }
/* A registered string's handle is a copy of its text. */
static char *register_string(void *domain, const char *text) { return (void)domain, text ? strdup(text) : NULL; }
/* A domain's handle follows from its name, so each part of a program gets the same one. */
static uintptr_t create_domain(const char *name) { return (uintptr_t)hashed(1, name ? name : "") | 1; }

static void install(const struct callbacks *callbacks, int module, unsigned index, function ours) {
    function **table;
    unsigned count;
    if (callbacks->table_of(module, &table, &count) && index < count && table[index]) *table[index] = ours;
}

EXPORTED int InitializeInjectionNvtx2(const void *(*export_table)(uint32_t id)) {
    const struct callbacks *callbacks = export_table(CALLBACKS_TABLE);
    if (!callbacks) return 0;
    install(callbacks, CORE, PUSH_A, (function)push);
    install(callbacks, CORE, PUSH_W, (function)push_unnamed);
    install(callbacks, CORE, PUSH_EX, (function)push_ex);
    install(callbacks, CORE, POP, (function)pop);
    install(callbacks, CORE, START_A, (function)start);
    install(callbacks, CORE, START_EX, (function)start_ex);
    install(callbacks, CORE, END, (function)end);
    install(callbacks, CORE2, DOMAIN_PUSH_EX, (function)domain_push);
    install(callbacks, CORE2, DOMAIN_POP, (function)pop_in);
    install(callbacks, CORE2, DOMAIN_START_EX, (function)domain_start);
    install(callbacks, CORE2, DOMAIN_END, (function)domain_end);
    install(callbacks, CORE2, REGISTER_A, (function)register_string);
    install(callbacks, CORE2, CREATE_A, (function)create_domain);
    return 1;
}
