/* A stand-in for libcupti, with the layouts of the real one's records. program.c plays the driver. */

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_BYTES 208
#define SET(type, record, offset, value) (*(type *)((char *)(record) + (offset)) = (value))

static void (*callback)(void *user, int domain, uint32_t id, const void *data);
static void (*request)(uint8_t **buffer, size_t *size, size_t *most_records);
static void (*complete)(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid);
static uint8_t *buffer;
static size_t size, used;
static _Atomic int lock;
static uint32_t correlation;
static bool is_recorded[64];

static void hand_over(void) {
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL;
}

int cuptiSubscribe(void **subscriber, void (*on_call)(void *, int, uint32_t, const void *), void *user) {
    if (callback) return 39;
    callback = on_call;
    *subscriber = user;
    return 0;
}

int cuptiEnableDomain(void) { return 0; }
int cuptiEnableCallback(void) { return 0; }
int cuptiActivityGetNumDroppedRecords(void) { return 0; }

/* The kinds that serialise kernels or hide those of a graph must never be asked for. */
int cuptiActivityEnable(int kind) {
    if (kind == 3 || kind == 51) abort();
    is_recorded[kind] = true;
    return 0;
}

int cuptiActivityDisable(int kind) { return is_recorded[kind] = false, 0; }

int cuptiActivityRegisterCallbacks(void *on_request, void *on_complete) {
    *(void **)&request = on_request;
    *(void **)&complete = on_complete;
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *records, size_t valid, uint8_t **record) {
    *record = *record ? *record + RECORD_BYTES : records;
    return *record >= records + valid;
}

int cuptiActivityFlushAll(void) {
    while (lock++) lock--;
    hand_over();
    lock--;
    return 0;
}

/* Tells the subscriber of a call of the driver. `id` must be the same for each name. */
void fake_call_with(uint32_t id, const char *name, const void *arguments) {
    char data[80] = {0};
    uint64_t shared = 0;
    int result = 0;
    SET(const char *, data, 8, name);
    SET(const void *, data, 16, arguments);
    SET(int *, data, 24, &result);
    SET(uint64_t *, data, 56, &shared);
    SET(uint32_t, data, 64, ++correlation);
    for (int site = 0; callback && site < 2; site++) {
        SET(int, data, 0, site);
        callback(NULL, 1, id, data);
    }
}

void fake_call(uint32_t id, const char *name) { fake_call_with(id, name, NULL); }

static void add(const uint8_t *record) {
    if (!request) return;
    while (lock++) lock--;
    size_t most_records;
    if (buffer && used + RECORD_BYTES > size) hand_over();
    if (!buffer) used = 0, request(&buffer, &size, &most_records);
    memcpy(buffer + used, record, RECORD_BYTES);
    used += RECORD_BYTES;
    lock--;
}

/* Records the last call, which had this id, as one that waits for the GPU or polls it. */
void fake_synchronization(uint32_t id, uint32_t type) {
    const uint32_t synchronization[RECORD_BYTES / 4] = {38, type, [6] = correlation}, call[RECORD_BYTES / 4] = {4, id, [8] = correlation};
    if (is_recorded[38]) add((const uint8_t *)synchronization);
    if (is_recorded[4]) add((const uint8_t *)call);
}

void fake_memset(uint64_t bytes, uint64_t start, uint64_t end) {
    uint64_t record[RECORD_BYTES / 8] = {2, bytes, start, end};
    SET(uint32_t, record, 44, correlation);
    if (is_recorded[2]) add((const uint8_t *)record);
}

/* Records the GPU's work for the last call: a kernel, or a copy to the host if there is no name. */
void fake_record(const char *name, uint64_t start, uint64_t end) {
    _Alignas(8) uint8_t record[RECORD_BYTES] = {0};
    SET(uint64_t, record, 16, start);
    SET(uint64_t, record, 24, end);
    if (name) {
        const int32_t shape[] = {4096, 1, 1, 256, 1, 1};
        SET(uint32_t, record, 0, 10);
        SET(uint16_t, record, 6, 32);
        memcpy(record + 52, shape, sizeof shape);
        SET(uint32_t, record, 92, correlation);
        SET(const char *, record, 104, name);
    } else {
        SET(uint32_t, record, 0, 1);
        SET(uint8_t, record, 4, 2);
        SET(uint64_t, record, 8, 4);
        SET(uint32_t, record, 44, correlation);
    }
    if (is_recorded[name ? 10 : 1]) add(record);
}

void fake_module(const void *cubin, size_t length) {
    char data[24] = {0}, module[24] = {0};
    SET(size_t, module, 8, length);
    SET(const void *, module, 16, cubin);
    SET(void *, data, 16, module);
    if (callback) callback(NULL, 3, 6, data);
}
