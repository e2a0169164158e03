// Preloaded into a program, this prints the most heap that it ever held.
// Unlike the resident size, that does not depend on the machine's pages or load.

#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdio.h>

// glibc's own allocator, under the names that it keeps for wrappers.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), __libc_free(void *);

static atomic_long held, peak;

static void *taken(void *block) {
  long now = (held += malloc_usable_size(block)), most = peak;
  while (now > most && !atomic_compare_exchange_weak(&peak, &most, now)) {}
  return block;
}

static void *given_back(void *block) {
  held -= malloc_usable_size(block);
  return block;
}

void *malloc(size_t size) { return taken(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return taken(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return taken(__libc_realloc(given_back(block), size)); }
void free(void *block) { __libc_free(given_back(block)); }

int posix_memalign(void **block, size_t alignment, size_t size) {
  *block = taken(__libc_memalign(alignment, size));
  return *block ? 0 : ENOMEM;
}

__attribute__((destructor)) static void report(void) { fprintf(stderr, "peak heap: %ld\n", (long)peak); }
