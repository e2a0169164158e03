/* Appends events to the command's log. log.rs reads them. */
#include "preload.h"

#include <stddef.h>
#include <sys/stat.h>
#include <sys/uio.h>

struct settings settings = {.mark = "the settings of perf-gate"};

struct header {
    uint32_t length, kind;
    int32_t process, parent;
    uint64_t device, inode;
    int64_t born, changed;
    uint64_t size;
};

/* The kernel's `struct statx`, which the headers of an old C library lack. */
struct extended_status {
    uint32_t mask, unused_a[6];
    uint16_t mode, unused_b;
    uint64_t inode, size, unused_c[2];
    struct moment {
        int64_t seconds;
        uint32_t nanoseconds, unused;
    } accessed, born, changed, modified;
    uint32_t unused_d[2], major, minor;
    uint64_t unused_e[14];
};
enum { BASIC_FIELDS = 0x7ff, BIRTH_FIELD = 0x800 };

static void write_event(enum kind kind, const struct identity *file, const void *text, size_t length) {
    struct header header = {
        length, kind, RAW(SYS_getpid), RAW(SYS_getppid), file->device, file->inode, file->born, file->changed, file->size,
    };
    struct iovec parts[] = {{&header, sizeof header}, {(void *)text, length}};
    long log = RAW(SYS_openat, AT_FDCWD, settings.log, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (log < 0) return;
    RAW(SYS_writev, log, parts, 2);
    RAW(SYS_close, log);
}

void note_text(enum kind kind, const void *text, size_t length) {
    if (settings.records) write_event(kind, &(struct identity){0}, text, length);
}

uint64_t hash_of(const char *text) {
    uint64_t hash = 0xcbf29ce484222325;
    while (*text) hash = (hash ^ (uint8_t)*text++) * 0x100000001b3;
    return hash;
}

/* Whether this process has lately logged the same. Threads may race here, which only logs a thing twice. */
bool is_repeated(uint64_t key) {
    static uint64_t seen[1024];
    key = (key ^ (uint64_t)RAW(SYS_getpid) << 40) * 0x9e3779b97f4a7c15;
    if (seen[key >> 54] == key) return true;
    seen[key >> 54] = key;
    return false;
}

static int64_t nanoseconds(struct moment moment) { return moment.seconds * 1000000000 + moment.nanoseconds; }

bool identify(int fd, struct identity *identity) {
    struct extended_status full = {0};
    struct stat basic = {0};
    if (RAW(SYS_statx, fd, "", AT_EMPTY_PATH, BASIC_FIELDS | BIRTH_FIELD, &full) == 0) {
        uint64_t major = full.major, minor = full.minor;
        uint64_t device = (major >> 12) << 44 | (major & 0xfff) << 8 | (minor >> 8) << 20 | (minor & 0xff);
        int64_t born = full.mask & BIRTH_FIELD ? nanoseconds(full.born) : 0;
        *identity = (struct identity){device, full.inode, born, nanoseconds(full.changed), full.size, full.mode};
        return true;
    }
    if (RAW(SYS_fstat, fd, &basic) != 0) return false;
    int64_t changed = basic.st_ctim.tv_sec * 1000000000 + basic.st_ctim.tv_nsec;
    *identity = (struct identity){basic.st_dev, basic.st_ino, 0, changed, basic.st_size, basic.st_mode};
    return true;
}

/* The path of an open file, free of symbolic links. Gives its length. */
static long path_of(int fd, char path[PATH_MAX]) {
    char link[32] = "/proc/self/fd/", *end = link + strlen(link);
    for (int rest = fd / 10; rest > 0; rest /= 10) end++;
    for (char *digit = end; *digit != '/'; digit--, fd /= 10) *digit = '0' + fd % 10;
    long length = RAW(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = '\0';
    return length;
}

bool absolute(int dir, const char *path, char result[PATH_MAX]) {
    result[0] = '\0';
    if (path[0] != '/' && (dir == AT_FDCWD ? RAW(SYS_getcwd, result, PATH_MAX) : path_of(dir, result)) < 0) return false;
    size_t used = strlen(result), length = strlen(path);
    if (used + length + 2 > PATH_MAX) return false;
    if (used > 0 && length > 0) result[used++] = '/';
    memcpy(result + used, path, length + 1);
    return true;
}

void note_descriptor(enum kind kind, int fd) {
    static unsigned repeats;
    struct identity file;
    if (!settings.records || !identify(fd, &file)) return;
    bool matters = S_ISREG(file.mode) || S_ISFIFO(file.mode) || (kind == REPLACE && S_ISDIR(file.mode));
    uint64_t key = (file.inode * 31 + file.device) * 0x100000001b3 + file.changed * 16 + kind;
    if (!matters || (kind == READ && is_repeated(key))) {
        /* perf-gate must still learn that the process opens files in a loop. */
        if (!S_ISDIR(file.mode) && ++repeats % 100 == 0) note_text(REPEATS, "", 0);
        return;
    }
    char path[PATH_MAX];
    long length = path_of(fd, path);
    if (length > 0) write_event(kind, &file, path, length);
}

void note_path(enum kind kind, int dir, const char *path) {
    if (!settings.records) return;
    long fd = RAW(SYS_openat, dir, path, O_PATH | O_CLOEXEC);
    if (fd < 0) return;
    note_descriptor(kind, fd);
    RAW(SYS_close, fd);
}

/* A build also depends on the names by which it looked for files: one may gain a file, or lead to another. */
void note_lookup(int dir, const char *path) {
    char full[PATH_MAX];
    if (settings.is_step && absolute(dir, path, full) && !is_repeated(hash_of(full)))
        note_text(LOOKUP, full, strlen(full));
}
