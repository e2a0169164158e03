/* Wraps the ways to change or remove a file that exists, so that perf-gate can protect linked files. */
#include "preload.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

/* perf-gate decides, and may first put a copy in a link's place. Without its answer, the change is denied. */
static bool is_allowed(enum change change, int dir, const char *path) {
    char request[1 + PATH_MAX] = {change};
    bool answer = false;
    int connection = absolute(dir, path, request + 1) ? connect_to_perf_gate(&settings) : -1;
    if (connection < 0) return false;
    if (RAW(SYS_write, connection, request, 1 + strlen(request + 1)) > 0)
        while (RAW(SYS_read, connection, &answer, 1) == -EINTR) continue;
    RAW(SYS_close, connection);
    return answer;
}

/* An empty path stands for `dir` itself. */
bool may_change(enum change change, int dir, const char *path, bool loses_contents) {
    if (!path) return true;
    if (!settings.guards && !(loses_contents && settings.is_step)) return true;
    long fd = *path ? RAW(SYS_openat, dir, path, O_PATH | O_CLOEXEC | (change == REMOVE ? O_NOFOLLOW : 0)) : dir;
    struct identity file;
    if (fd < 0) return true;
    size_t bit = identify(fd, &file) ? file.inode % (8 * sizeof settings.guarded_inodes) : 0;
    bool may_be_linked = settings.guarded_inodes[bit / 8] >> bit % 8 & 1;
    if (loses_contents && settings.is_step && !may_be_linked) note_descriptor(REPLACE, fd);
    if (*path) RAW(SYS_close, fd);
    if (!may_be_linked || is_allowed(change, dir, path)) return true;
    errno = EROFS;
    return false;
}

static bool may_remove(int dir, const char *path) { return may_change(REMOVE, dir, path, true); }

static bool may_rename(int from_dir, const char *from, int to_dir, const char *to) {
    return may_remove(from_dir, from) && may_remove(to_dir, to);
}

/* Changing a symbolic link itself is like removing it: the file behind it plays no part. */
static bool may_modify(int dir, const char *path, int flags) {
    return may_change(flags & AT_SYMLINK_NOFOLLOW ? REMOVE : MODIFY, dir, path ? path : "", false);
}

#define GUARDED(name, parameters, arguments, permission) \
    EXPORTED int name parameters { return permission ? NEXT(name) arguments : -1; }

GUARDED(unlink, (const char *path), (path), may_remove(AT_FDCWD, path))
GUARDED(remove, (const char *path), (path), may_remove(AT_FDCWD, path))
GUARDED(rmdir, (const char *path), (path), may_remove(AT_FDCWD, path))
GUARDED(unlinkat, (int dir, const char *path, int flags), (dir, path, flags), may_remove(dir, path))
GUARDED(rename, (const char *from, const char *to), (from, to), may_rename(AT_FDCWD, from, AT_FDCWD, to))
GUARDED(renameat, (int a, const char *from, int b, const char *to), (a, from, b, to), may_rename(a, from, b, to))
GUARDED(renameat2, (int a, const char *from, int b, const char *to, unsigned flags), (a, from, b, to, flags), may_rename(a, from, b, to))
GUARDED(truncate, (const char *path, off_t length), (path, length), may_modify(AT_FDCWD, path, 0))
GUARDED(truncate64, (const char *path, off64_t length), (path, length), may_modify(AT_FDCWD, path, 0))
GUARDED(chmod, (const char *path, mode_t mode), (path, mode), may_modify(AT_FDCWD, path, 0))
GUARDED(fchmod, (int fd, mode_t mode), (fd, mode), may_modify(fd, "", 0))
GUARDED(fchmodat, (int dir, const char *path, mode_t mode, int flags), (dir, path, mode, flags), may_modify(dir, path, flags))
GUARDED(chown, (const char *path, uid_t user, gid_t group), (path, user, group), may_modify(AT_FDCWD, path, 0))
GUARDED(fchown, (int fd, uid_t user, gid_t group), (fd, user, group), may_modify(fd, "", 0))
GUARDED(fchownat, (int dir, const char *path, uid_t user, gid_t group, int flags), (dir, path, user, group, flags), may_modify(dir, path, flags))
GUARDED(utime, (const char *path, const struct utimbuf *times), (path, times), may_modify(AT_FDCWD, path, 0))
GUARDED(utimes, (const char *path, const struct timeval times[2]), (path, times), may_modify(AT_FDCWD, path, 0))
GUARDED(futimes, (int fd, const struct timeval times[2]), (fd, times), may_modify(fd, "", 0))
GUARDED(futimens, (int fd, const struct timespec times[2]), (fd, times), may_modify(fd, "", 0))
GUARDED(utimensat, (int dir, const char *path, const struct timespec times[2], int flags), (dir, path, times, flags), may_modify(dir, path, flags))

/* Older headers lack this number, which is the same on every processor. */
enum { OPENAT2 = 437 };

/* Programs reach the calls that their C library lacks through this function. */
EXPORTED long syscall(long number, ...) {
    va_list rest;
    va_start(rest, number);
    long a = va_arg(rest, long), b = va_arg(rest, long), c = va_arg(rest, long);
    long d = va_arg(rest, long), e = va_arg(rest, long), f = va_arg(rest, long);
    va_end(rest);
#define CALL() NEXT(syscall)(number, a, b, c, d, e, f)
#define OPEN(dir, path, flags) (may_open(dir, (char *)path, flags) ? opened(CALL(), dir, (char *)path, flags) : -1)
    switch (number) {
#ifdef SYS_open
    case SYS_open: return OPEN(AT_FDCWD, a, b);
    case SYS_unlink: return may_remove(AT_FDCWD, (char *)a) ? CALL() : -1;
    case SYS_rename: return may_rename(AT_FDCWD, (char *)a, AT_FDCWD, (char *)b) ? CALL() : -1;
#endif
    case SYS_openat: return OPEN(a, b, c);
    case OPENAT2: return OPEN(a, b, (c ? *(uint64_t *)c : 0));
    case SYS_truncate: return may_modify(AT_FDCWD, (char *)a, 0) ? CALL() : -1;
    case SYS_unlinkat: return may_remove(a, (char *)b) ? CALL() : -1;
    case SYS_renameat:
    case SYS_renameat2: return may_rename(a, (char *)b, c, (char *)d) ? CALL() : -1;
    default: return CALL();
    }
}
