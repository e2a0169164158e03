/* The library that perf-gate preloads into a command, to record what its processes use.
 *
 * Its wrappers run between fork and exec, in signal handlers, and before any constructor. So they
 * take no lock, allocate nothing, and keep no file descriptor open. */
#pragma once
#define _GNU_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>

#define EXPORTED __attribute__((visibility("default")))

/* The function that a wrapper stands in for. */
#define NEXT(name)                                                   \
    ({                                                               \
        static __typeof__(name) *next;                               \
        if (!next) next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
        next;                                                        \
    })

/* perf-gate fills these in as it writes a copy of the library, so they survive `env -i`.
 * `Settings` in settings.rs has the same layout, and says what each is for. */
struct settings {
    char mark[32];
    uint8_t records, is_step, supervises, guards;
    uint32_t filter_length;
    struct sock_filter filter[128];
    char library[PATH_MAX], log[PATH_MAX], socket[64];
    uint8_t guarded_inodes[8192];
};
extern struct settings settings;

/* These two match `Kind` in log.rs and `Change` in links.rs. */
enum kind { START, FORK, SCRIPT, MAP, READ, CREATE, WRITE, APPEND, REPLACE, LOOKUP, CONNECT, BIND, UNRECORDED, REPEATS };
enum change { TRUNCATE, MODIFY, REMOVE };

struct identity {
    uint64_t device, inode;
    int64_t born, changed;
    uint64_t size;
    uint32_t mode;
};

/* A system call that leaves errno alone, and that no wrapper sees. A failure is a negative errno. */
static inline long raw(long number, long a, long b, long c, long d, long e) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e;
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8) : "rcx", "r11", "memory");
    return result;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
#else
#error "the recorder is written for x86-64 and AArch64"
#endif
}
#define RAW_PADDED(number, a, b, c, d, e, ...) raw(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
#define RAW(...) RAW_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* log.c */
bool identify(int fd, struct identity *identity);
bool absolute(int dir, const char *path, char result[PATH_MAX]);
void note_text(enum kind kind, const void *text, size_t length);
void note_descriptor(enum kind kind, int fd);
void note_path(enum kind kind, int dir, const char *path);
void note_lookup(int dir, const char *path);
bool is_repeated(uint64_t key);
uint64_t hash_of(const char *text);

/* changes.c */
bool may_change(enum change change, int dir, const char *path, bool loses_contents);

/* opens.c */
bool may_open(int dir, const char *path, int flags);
int opened(int fd, int dir, const char *path, int flags);

/* supervision.c, which perf-gate itself is linked with too. */
enum entry { PRELOADED, NEEDS_SUPERVISION, CLOSED };
enum entry perf_gate_entry_into(const char *program);
bool perf_gate_supervise(const struct settings *given);
int connect_to_perf_gate(const struct settings *given);
