/* A CUDA program with no CUDA. It loads an injected library as the driver does, and does what its arguments say.
 *
 *   init            starts CUDA          SYMBOL=US    launches a kernel that takes this long
 *   sync, item      waits; copies too    load:FILE    loads a cubin
 *   push:NAME, pop  an NVTX range        N[ ... ]     repeats what is between, which cannot nest
 *   fork            does the rest in a forked worker, which ends with no exit handler
 *   kill            dies at once         rival        subscribes to CUPTI
 *   steal           takes over CUPTI's buffers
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
FAKE void fake_record(const char *name, uint64_t start, uint64_t end);
FAKE void fake_module(const void *cubin, size_t length);
FAKE int cuptiSubscribe(void **subscriber, void (*on_call)(void), void *user);
FAKE int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete);

static void (*nvtx[16])(void), (**slots[16])(void);
static uint64_t busy_until;

static int table_of(int module, void (****table)(void), unsigned *count) {
    for (int index = 0; index < 16; index++) slots[index] = &nvtx[index];
    *table = slots;
    *count = 16;
    return module == 1;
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
    uint64_t start = busy_until > now() ? busy_until : now();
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

static void run(char **word) {
    for (; *word && strcmp(*word, "]") != 0; word++) {
        const char *equals = strchr(*word, '=');
        void *subscriber;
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
            work(names[index % 16], 1000 * (uint64_t)atol(equals + 1));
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
