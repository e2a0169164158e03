/* Wraps the ways to open a file. The C library opens files for itself without its own `open`, so
 * each of its functions that does needs a wrapper too. */
#include "preload.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool writes(int flags) { return !(flags & O_PATH) && ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC); }

bool may_open(int dir, const char *path, int flags) {
    if (!path || !writes(flags) || (flags & O_CREAT && flags & O_EXCL)) return true;
    return may_change(flags & O_TRUNC ? TRUNCATE : MODIFY, dir, path, flags & O_TRUNC);
}

/* Logs what came of an attempt to open a file, and gives its descriptor. */
int opened(int fd, int dir, const char *path, int flags) {
    bool is_new = flags & (O_TRUNC | O_EXCL) || (flags & O_TMPFILE) == O_TMPFILE;
    if (!writes(flags) && !(flags & O_DIRECTORY) && path && (fd >= 0 || errno == ENOENT)) note_lookup(dir, path);
    if (fd < 0 || flags & O_PATH) return fd;
    if ((flags & O_ACCMODE) != O_WRONLY && !is_new) note_descriptor(READ, fd);
    if (writes(flags)) note_descriptor(is_new ? CREATE : flags & O_APPEND ? APPEND : WRITE, fd);
    return fd;
}

#define OPEN(call, dir, flags) (may_open(dir, path, flags) ? opened(call, dir, path, flags) : -1)

#define MODE_AFTER(flags)                                                        \
    ({                                                                           \
        va_list rest;                                                            \
        va_start(rest, flags);                                                   \
        bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;      \
        mode_t given = creates ? va_arg(rest, mode_t) : 0;                       \
        va_end(rest);                                                            \
        given;                                                                   \
    })

static int flags_of(const char *mode) {
    int access = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
    return access | (mode[0] == 'w' ? O_CREAT | O_TRUNC : mode[0] == 'a' ? O_CREAT | O_APPEND : 0);
}

static FILE *opened_stream(FILE *stream, const char *path, const char *mode) {
    opened(stream ? fileno(stream) : -1, AT_FDCWD, path, flags_of(mode));
    return stream;
}

#define OPEN_STREAM(call) (may_open(AT_FDCWD, path, flags_of(mode)) ? opened_stream(call, path, mode) : NULL)
#define OPEN_TEMPORARY(call) opened(call, AT_FDCWD, name, O_RDWR | O_CREAT | O_EXCL)

/* Each function has a twin for large files. Those that end in `_2` are what _FORTIFY_SOURCE calls. */
#define WRAPPERS(twin)                                                                                    \
    EXPORTED int open##twin(const char *path, int flags, ...) {                                           \
        return OPEN(NEXT(open##twin)(path, flags, MODE_AFTER(flags)), AT_FDCWD, flags);                   \
    }                                                                                                     \
    EXPORTED int openat##twin(int dir, const char *path, int flags, ...) {                                \
        return OPEN(NEXT(openat##twin)(dir, path, flags, MODE_AFTER(flags)), dir, flags);                 \
    }                                                                                                     \
    EXPORTED int __open##twin##_2(const char *path, int flags) {                                          \
        return OPEN(NEXT(__open##twin##_2)(path, flags), AT_FDCWD, flags);                                \
    }                                                                                                     \
    EXPORTED int __openat##twin##_2(int dir, const char *path, int flags) {                               \
        return OPEN(NEXT(__openat##twin##_2)(dir, path, flags), dir, flags);                              \
    }                                                                                                     \
    EXPORTED int creat##twin(const char *path, mode_t mode) {                                             \
        return OPEN(NEXT(creat##twin)(path, mode), AT_FDCWD, O_WRONLY | O_CREAT | O_TRUNC);               \
    }                                                                                                     \
    EXPORTED FILE *fopen##twin(const char *path, const char *mode) {                                      \
        return OPEN_STREAM(NEXT(fopen##twin)(path, mode));                                                \
    }                                                                                                     \
    EXPORTED FILE *freopen##twin(const char *path, const char *mode, FILE *stream) {                      \
        return OPEN_STREAM(NEXT(freopen##twin)(path, mode, stream));                                      \
    }                                                                                                     \
    EXPORTED int mkstemp##twin(char *name) { return OPEN_TEMPORARY(NEXT(mkstemp##twin)(name)); }          \
    EXPORTED int mkostemp##twin(char *name, int flags) {                                                  \
        return OPEN_TEMPORARY(NEXT(mkostemp##twin)(name, flags));                                         \
    }                                                                                                     \
    EXPORTED int mkstemps##twin(char *name, int suffix) {                                                 \
        return OPEN_TEMPORARY(NEXT(mkstemps##twin)(name, suffix));                                        \
    }                                                                                                     \
    EXPORTED int mkostemps##twin(char *name, int suffix, int flags) {                                     \
        return OPEN_TEMPORARY(NEXT(mkostemps##twin)(name, suffix, flags));                                \
    }

WRAPPERS()
WRAPPERS(64)
