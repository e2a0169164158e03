/* Logs what a process starts with, the libraries that it loads, and the servers that it talks to. */
#include "preload.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int note_library(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    const char *name = library->dlpi_name;
    if (strchr(name, '/') && strcmp(name, settings.library) != 0 && !is_repeated(~hash_of(name))) {
        note_lookup(AT_FDCWD, name);
        note_path(MAP, AT_FDCWD, name);
    }
    return 0;
}

/* The loader opens libraries where no wrapper sees it, and wrapping `dlopen` would change how it
 * searches. But a library's start-up code calls this hook of gprof's, if anyone defines it. */
static bool has_started;
EXPORTED void __gmon_start__(void) {
    if (has_started) dl_iterate_phdr(note_library, NULL);
}

/* This finds a library that was linked without the usual start-up code. */
__attribute__((destructor)) static void note_end(void) { __gmon_start__(); }

static void note_streams(void) {
    struct identity output, errors;
    note_descriptor(READ, STDIN_FILENO);
    if (!identify(STDOUT_FILENO, &output)) return;
    bool is_stderr_too = identify(STDERR_FILENO, &errors) && errors.inode == output.inode;
    bool is_log = S_ISFIFO(output.mode) ? is_stderr_too : RAW(SYS_fcntl, STDOUT_FILENO, F_GETFL) & O_APPEND;
    note_descriptor(is_log ? APPEND : WRITE, STDOUT_FILENO);
}

__attribute__((constructor)) static void note_start(int count, char **words) {
    if (!settings.records) return;
    int saved = errno;
    note_path(START, AT_FDCWD, "/proc/self/exe");
    /* For a script with a `#!` line, this is the script, and the program is its interpreter. */
    const char *executed = (const char *)getauxval(AT_EXECFN);
    if (executed) {
        note_lookup(AT_FDCWD, executed);
        note_path(MAP, AT_FDCWD, executed);
    }
    int first = 1;
    while (first < count && words[first][0] == '-') first++;
    if (first < count) note_path(SCRIPT, AT_FDCWD, words[first]);
    note_streams();
    has_started = true;
    __gmon_start__();
    errno = saved;
}

/* A subshell may use no file itself, and its children must still be traced to their ancestors. */
EXPORTED pid_t fork(void) {
    pid_t child = NEXT(fork)();
    if (child == 0) note_text(FORK, "", 0);
    return child;
}

static void note_address(enum kind kind, int fd, const void *address, socklen_t length) {
    int type = 0;
    socklen_t size = sizeof type;
    if (!settings.records || !address || length > sizeof(struct sockaddr_storage)) return;
    RAW(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &size);
    uint64_t key = kind;
    for (socklen_t index = 0; index < length; index++) key = key * 257 + ((const uint8_t *)address)[index];
    if (type != SOCK_DGRAM && !is_repeated(key)) note_text(kind, address, length);
}

EXPORTED int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
    int result = NEXT(connect)(fd, address, length);
    if (result == 0 || errno == EINPROGRESS) note_address(CONNECT, fd, address.__sockaddr__, length);
    return result;
}

EXPORTED int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length) {
    int result = NEXT(bind)(fd, address, length);
    if (result == 0 || errno == EADDRINUSE) note_address(BIND, fd, address.__sockaddr__, length);
    return result;
}

/* AddressSanitizer otherwise refuses to start after a preloaded library. */
EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
