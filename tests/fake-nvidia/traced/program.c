/* A CUDA program with no CUDA. It loads an injected library as the driver does, and does what its arguments say.
 *
 *   init            starts CUDA          SYMBOL=US    launches a kernel that takes this long
 *   sync, item      waits; copies too    load:FILE    loads a cubin
 *   push:NAME, pop  an NVTX range        N[ ... ]     repeats what is between, which cannot nest
 *   fork            does the rest in a forked worker, which ends with no exit handler
 *   kill            dies at once         rival        subscribes to CUPTI
 *   steal           takes over CUPTI's buffers
 *   early           the next kernel starts 50 us before the last one ends
 *   untimed, lost   launch a kernel whose record has no times, or that has none
 *   begin, end      a capture on another stream      captured    launches a kernel into it
 *   graph           launches a graph with no kernel  for-device  makes one for the device to launch
 *   enter:D:NAME, leave:D    a range in the NVTX domain D
 *   serve           prints "ready", and does the rest for each line of the FIFO `requests`
 *
 * Without WITH_CUPTI it is not linked to the fake CUPTI, and can only `init`. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef WITH_CUPTI
#define FAKE
#else
#define FAKE __attribute__((weak))
#endif
FAKE void fake_call(uint32_t id, const char *name);
FAKE void fake_call_with(uint32_t id, const char *name, const void *arguments);
FAKE void fake_record(const char *name, uint64_t start, uint64_t end);
FAKE void fake_module(const void *cubin, size_t length);
FAKE int cuptiSubscribe(void **subscriber, void (*on_call)(void), void *user);
FAKE int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete);

static void (*nvtx[16])(void), (*domains[16])(void), (**slots[16])(void);
static uint64_t busy_until, early;

static int table_of(int module, void (****table)(void), unsigned *count) {
    for (int index = 0; index < 16; index++) slots[index] = module == 1 ? &nvtx[index] : &domains[index];
    *table = slots;
    *count = 16;
    return module == 1 || module == 5;
}

static const void *export_table(void) {
    static const struct {
        size_t size;
        void *table_of;
    } callbacks = {16, (void *)table_of};
    return &callbacks;
}

static void inject(const char *variable, const char *entry) {
    const char *path = getenv(variable);
    if (path) ((int (*)(void *))dlsym(dlopen(path, RTLD_NOW), entry))((void *)export_table);
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void work(const char *name, uint64_t nanoseconds) {
    uint64_t start = early ? busy_until - early : busy_until > now() ? busy_until : now();
    early = 0;
    busy_until = start + nanoseconds;
    fake_record(name, start, busy_until);
}

static void wait_for_gpu(void) {
    while (now() < busy_until) {
    }
    fake_call(2, "cuStreamSynchronize");
}

static void load(const char *path) {
    static char cubin[1 << 20];
    FILE *file = fopen(path, "rb");
    if (!file) exit(2);
    fake_module(cubin, fread(cubin, 1, sizeof cubin, file));
    fclose(file);
}

static void ignore(void) {}

/* Does a word about graphs, domains or odd records, and says whether it was one. */
static int run_rare(const char *word) {
    const uintptr_t other_stream[] = {7, 7, 4, 7, 7, 7};
    if (strcmp(word, "early") == 0) return early = 50000;
    if (strcmp(word, "untimed") == 0) return fake_call(1, "cuLaunchKernel"), fake_record("k", 0, 0), 1;
    if (strcmp(word, "lost") == 0) return fake_call(1, "cuLaunchKernel"), 1;
    if (strcmp(word, "begin") == 0) return fake_call_with(4, "cuStreamBeginCapture_v2", other_stream), 1;
    if (strcmp(word, "end") == 0) return fake_call_with(5, "cuStreamEndCapture", other_stream), 1;
    if (strcmp(word, "captured") == 0) return fake_call_with(1, "cuLaunchKernel", other_stream), 1;
    if (strcmp(word, "graph") == 0) return fake_call(6, "cuGraphLaunch"), 1;
    if (strcmp(word, "for-device") == 0) return fake_call_with(7, "cuGraphInstantiateWithFlags", other_stream), 1;
    if (strncmp(word, "enter:", 6) != 0 && strncmp(word, "leave:", 6) != 0) return 0;
    const struct {
        char unused[32];
        int32_t type;
        const char *message;
    } attributes = {.type = 1, .message = word + 8};
    void *domain = ((void *(*)(const char *))domains[12])((char[]){word[6], 0});
    ((int (*)(void *, const void *))domains[word[0] == 'e' ? 4 : 5])(domain, &attributes);
    return 1;
}

static void run(char **word) {
    for (; *word && strcmp(*word, "]") != 0; word++) {
        const char *equals = strchr(*word, '=');
        void *subscriber;
        if (run_rare(*word)) continue;
        if (strcmp(*word, "init") == 0) {
            inject("NVTX_INJECTION64_PATH", "InitializeInjectionNvtx2");
            inject("CUDA_INJECTION64_PATH", "InitializeInjection");
        } else if (equals) {
            static char names[16][200];
            static unsigned count;
            char name[200];
            unsigned index = 0;
            snprintf(name, sizeof name, "%.*s", (int)(equals - *word), *word);
            while (index < count && strcmp(names[index], name) != 0) index++;
            if (index == count) strcpy(names[count++ % 16], name);
            fake_call(1, "cuLaunchKernel");
            work(names[index % 16], (uint64_t)(1000 * atof(equals + 1) + 0.5));
        } else if (strcmp(*word, "item") == 0) {
            fake_call(3, "cuMemcpyDtoHAsync_v2");
            work(NULL, 1000);
            wait_for_gpu();
        } else if (strcmp(*word, "sync") == 0) {
            wait_for_gpu();
        } else if (strncmp(*word, "load:", 5) == 0) {
            load(*word + 5);
        } else if (strncmp(*word, "push:", 5) == 0 && nvtx[9]) {
            ((int (*)(const char *))nvtx[9])(*word + 5);
        } else if (strcmp(*word, "pop") == 0 && nvtx[11]) {
            ((int (*)(void))nvtx[11])();
        } else if (strchr(*word, '[')) {
            for (long count = atol(*word); count > 0; count--) run(word + 1);
            while (strcmp(*word, "]") != 0) word++;
        } else if (strcmp(*word, "fork") == 0) {
            if (fork() == 0) run(word + 1), _exit(0);
            wait(NULL);
            return;
        } else if (strcmp(*word, "kill") == 0) {
            raise(SIGKILL);
        } else if (strcmp(*word, "rival") == 0) {
            cuptiSubscribe(&subscriber, ignore, NULL);
        } else if (strcmp(*word, "steal") == 0) {
            cuptiActivityRegisterCallbacks(NULL, (void *)ignore);
        } else if (strcmp(*word, "serve") == 0) {
            puts("ready");
            fflush(stdout);
            while (system("read line <requests") == 0) run(word + 1), (void)!system("echo >answers");
        }
    }
}

int main(int count, char **words) {
    run(words + (count > 0));
    return 0;
}
