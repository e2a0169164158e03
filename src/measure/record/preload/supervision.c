/* Tells which programs a preloaded library cannot enter, and hands their system calls to perf-gate. */
#include "preload.h"

#include <elf.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* From <linux/seccomp.h>, whose older versions lack them. */
enum { SET_MODE_FILTER = 1, SPEC_ALLOW = 1 << 2, NEW_LISTENER = 1 << 3, WAIT_KILLABLE = 1 << 5 };

static bool read_at(long fd, void *into, long length, long offset) { return RAW(SYS_pread64, fd, into, length, offset) == length; }

/* Only glibc's loader can load the library, and Go makes its system calls without the C library. */
static enum entry entry_into_elf(long fd, const Elf64_Ehdr *file) {
    bool has_glibc = false;
    if (file->e_ident[EI_CLASS] != ELFCLASS64) return CLOSED;
    for (int index = 0; index < file->e_phnum; index++) {
        Elf64_Phdr segment = {0};
        char start[256] = {0};
        read_at(fd, &segment, sizeof segment, file->e_phoff + index * sizeof segment);
        if (segment.p_type != PT_INTERP && segment.p_type != PT_NOTE) continue;
        size_t length = segment.p_filesz < sizeof start ? segment.p_filesz : sizeof start - 1;
        read_at(fd, start, length, segment.p_offset);
        if (segment.p_type == PT_INTERP) has_glibc = !strstr(start, "musl");
        if (segment.p_type == PT_NOTE && memmem(start, length, "\4\0\0\0Go\0\0", 8)) return NEEDS_SUPERVISION;
    }
    return has_glibc ? PRELOADED : NEEDS_SUPERVISION;
}

static bool gains_privileges(long fd) {
    struct stat status = {0};
    RAW(SYS_fstat, fd, &status);
    bool has_capabilities = RAW(SYS_getuid) != 0 && RAW(SYS_fgetxattr, fd, "security.capability") > 0;
    return has_capabilities || (status.st_mode & S_ISUID && status.st_uid != RAW(SYS_getuid)) ||
           (status.st_mode & S_ISGID && status.st_gid != RAW(SYS_getgid));
}

static enum entry entry_into(const char *program, bool may_be_script) {
    union {
        Elf64_Ehdr elf;
        char line[256];
    } start = {.line = {0}};
    if (RAW(SYS_faccessat, AT_FDCWD, program, X_OK) != 0) return PRELOADED;
    long fd = RAW(SYS_openat, AT_FDCWD, program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return CLOSED;
    RAW(SYS_pread64, fd, &start, sizeof start - 1, 0);
    enum entry entry = PRELOADED;
    if (memcmp(start.line, ELFMAG, SELFMAG) == 0) entry = gains_privileges(fd) ? CLOSED : entry_into_elf(fd, &start.elf);
    RAW(SYS_close, fd);
    if (!may_be_script || memcmp(start.line, "#!", 2) != 0) return entry;
    char *interpreter = start.line + 2 + strspn(start.line + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return entry_into(interpreter, false);
}

enum entry perf_gate_entry_into(const char *program) { return entry_into(program, true); }

int connect_to_perf_gate(const struct settings *given) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strlen(given->socket);
    memcpy(address.sun_path + 1, given->socket, length);
    long fd = RAW(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC), result = -EINTR;
    while (fd >= 0 && result == -EINTR) result = RAW(SYS_connect, fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length);
    if (result == 0) return fd;
    RAW(SYS_close, fd);
    return -1;
}

static long install_filter(const struct settings *given) {
    struct sock_fprog program = {given->filter_length, (struct sock_filter *)given->filter};
    /* Without SPEC_ALLOW, older kernels slow the process down to guard against speculation. */
    long flags = NEW_LISTENER | SPEC_ALLOW;
    long listener = RAW(SYS_seccomp, SET_MODE_FILTER, flags | WAIT_KILLABLE, &program);
    return listener == -EINVAL ? RAW(SYS_seccomp, SET_MODE_FILTER, flags, &program) : listener;
}

static void send_descriptor(int connection, int fd) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct iovec byte = {"", 1};
    struct msghdr message = {.msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    RAW(SYS_sendmsg, connection, &message, MSG_NOSIGNAL);
}

/* Has perf-gate supervise the calling thread and all that it starts. Says whether it now does. */
bool perf_gate_supervise(const struct settings *given) {
    /* The kernel refuses a negative length. Only a supervisor that is already there lets this succeed. */
    if (RAW(SYS_truncate, given->socket, -1) == 0) return true;
    int connection = given->supervises ? connect_to_perf_gate(given) : -1;
    if (connection < 0) return false;
    long listener = install_filter(given);
    if (listener == -EACCES && RAW(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0) listener = install_filter(given);
    if (listener >= 0) {
        send_descriptor(connection, listener);
        RAW(SYS_close, listener);
    }
    RAW(SYS_close, connection);
    return listener >= 0;
}
