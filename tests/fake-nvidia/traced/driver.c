/* As much of libcuda as the hook for Python needs, for one GPU. A script has it work through `follow`.
 *
 * The words of program.c stand for the GPU's work. Every function succeeds. */

#define main follow
#include "program.c"

void fake_synchronization(uint32_t id, uint32_t type);
void fake_memset(uint64_t bytes, uint64_t start, uint64_t end);

enum { EVENT = 1, STREAM = 3, CONTEXT = 4 };

static int synchronize(uint32_t id, const char *name, uint32_t type) {
    while (now() < busy_until) {
    }
    fake_call(id, name);
    fake_synchronization(id, type);
    return 0;
}

int cuCtxSynchronize(void) { return synchronize(17, "cuCtxSynchronize", CONTEXT); }
int cuStreamSynchronize(void) { return synchronize(126, "cuStreamSynchronize", STREAM); }

int cuEventQuery(void) {
    fake_call(120, "cuEventQuery");
    fake_synchronization(120, EVENT);
    return 0;
}

int cuMemsetD8_v2(uint64_t address, unsigned char value, size_t bytes) {
    (void)address, (void)value;
    uint64_t start = busy_until > now() ? busy_until : now();
    busy_until = start + 1000;
    fake_call(216, "cuMemsetD8_v2");
    fake_memset(bytes, start, busy_until);
    return 0;
}

int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuCtxGetCurrent(uintptr_t *context) { return *context = 1, 0; }
int cuCtxGetDevice(int *device) { return *device = 0, 0; }
int cuDeviceGetAttribute(int *value) { return *value = 1 << 20, 0; }
int cuDevicePrimaryCtxGetState(void) { return 0; }
int cuMemAlloc_v2(void) { return 0; }
