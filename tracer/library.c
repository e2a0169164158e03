/* Finds the user's libcupti. It comes with the CUDA toolkit or a Python wheel, and not with the driver. */

#include "tracer.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const NAMES[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so"};
/* Its folders below a toolkit's root or a Python's site-packages. */
static const char *const FOLDERS[] = {
    ".", "lib64", "lib", "extras/CUPTI/lib64", "targets/x86_64-linux/lib", "targets/sbsa-linux/lib",
    "nvidia/cu13/lib", "nvidia/cuda_cupti/lib",
};
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What the libraries that this process has loaded show. */
struct mapped {
    char cupti[PATH_MAX];
    char site_packages[PATH_MAX];
};

static int note_library(struct dl_phdr_info *library, size_t size, void *data) {
    (void)size;
    struct mapped *mapped = data;
    const char *path = library->dlpi_name;
    const char *packages = strstr(path, "-packages/");
    if (strstr(path, "/libcupti.so")) snprintf(mapped->cupti, PATH_MAX, "%s", path);
    if (packages) snprintf(mapped->site_packages, PATH_MAX, "%.*s-packages", (int)(packages - path), path);
    return 0;
}

static bool try_file(const char *path, bool (*use)(void *library)) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library && use(library);
}

static bool try_root(const char *root, size_t length, bool (*use)(void *library)) {
    for (size_t folder = 0; length > 0 && folder < COUNT(FOLDERS); folder++) {
        for (size_t name = 0; name < COUNT(NAMES); name++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%.*s/%s/%s", (int)length, root, FOLDERS[folder], NAMES[name]);
            if (try_file(path, use)) return true;
        }
    }
    return false;
}

bool with_cupti(bool (*use)(void *library)) {
    static struct mapped mapped;
    dl_iterate_phdr(note_library, &mapped);
    /* Two copies in one process would fight over the driver, so one that is loaded is the only choice. */
    if (mapped.cupti[0]) return try_file(mapped.cupti, use);
    if (try_root(mapped.site_packages, strlen(mapped.site_packages), use)) return true;
    for (size_t name = 0; name < COUNT(NAMES); name++) {
        if (try_file(NAMES[name], use)) return true;
    }
    for (const char *root = getenv("PERF_GATE_CUDA_ROOTS"); root && *root;) {
        size_t length = strcspn(root, ":");
        if (try_root(root, length, use)) return true;
        root += length + (root[length] == ':');
    }
    return false;
}
