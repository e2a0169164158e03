/* Carries the recording on into every program that a process starts, whatever its environment. */
#include "preload.h"

#include <alloca.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

static const char PRELOAD[] = "LD_PRELOAD=";

static bool is_preload(const char *variable) { return strncmp(variable, PRELOAD, sizeof PRELOAD - 1) == 0; }

/* The bytes that `with_library` needs. */
static size_t room_for(char *const *variables) {
    size_t room = 2 * sizeof(char *) + sizeof PRELOAD + strlen(settings.library) + 1;
    for (; variables && *variables; variables++) room += sizeof(char *) + (is_preload(*variables) ? strlen(*variables) : 0);
    return room;
}

/* An environment that is sure to preload this library. If it has to be a copy, that is made in `room`. */
static char *const *with_library(char *const *variables, char **room) {
    const char *others = NULL;
    size_t count = 0;
    for (char *const *next = variables; next && *next; next++) {
        if (is_preload(*next))
            others = *next + sizeof PRELOAD - 1;
        else
            room[count++] = *next;
    }
    if (others && strstr(others, settings.library)) return variables;
    char *preload = (char *)(room + count + 2), *end = stpcpy(preload, PRELOAD);
    if (others && *others) end = stpcpy(stpcpy(end, others), ":");
    stpcpy(end, settings.library);
    room[count] = preload;
    room[count + 1] = NULL;
    return room;
}

#define WITH_LIBRARY(variables) with_library(variables, alloca(room_for(variables)))

/* The file that `execvp` would run for a name. */
static const char *on_path(const char *name, char file[PATH_MAX]) {
    const char *folders = getenv("PATH");
    if (strchr(name, '/')) return name;
    for (const char *next = folders ? folders : "/bin:/usr/bin";; next++) {
        size_t length = strcspn(next, ":");
        if (length + strlen(name) + 3 < PATH_MAX) {
            stpcpy(stpcpy(mempcpy(file, next, length), length ? "/" : "./"), name);
            if (RAW(SYS_faccessat, AT_FDCWD, file, X_OK) == 0) return file;
        }
        next += length;
        if (!*next) return name;
    }
}

/* Call this just before the calling thread starts a program that this library may be unable to enter. */
static void prepare_for(const char *program, enum entry entry) {
    if (entry == CLOSED || (entry == NEEDS_SUPERVISION && !perf_gate_supervise(&settings))) note_path(UNRECORDED, AT_FDCWD, program);
}

EXPORTED int execve(const char *path, char *const words[], char *const variables[]) {
    prepare_for(path, perf_gate_entry_into(path));
    return NEXT(execve)(path, words, WITH_LIBRARY(variables));
}

EXPORTED int execvpe(const char *name, char *const words[], char *const variables[]) {
    char file[PATH_MAX];
    const char *path = on_path(name, file);
    prepare_for(path, perf_gate_entry_into(path));
    return NEXT(execvpe)(name, words, WITH_LIBRARY(variables));
}

EXPORTED int fexecve(int fd, char *const words[], char *const variables[]) {
    char path[PATH_MAX];
    if (absolute(fd, "", path)) prepare_for(path, perf_gate_entry_into(path));
    return NEXT(fexecve)(fd, words, WITH_LIBRARY(variables));
}

EXPORTED int execv(const char *path, char *const words[]) { return execve(path, words, environ); }
EXPORTED int execvp(const char *name, char *const words[]) { return execvpe(name, words, environ); }

/* Gathers a list of arguments into `words`, and leaves `rest` after the null that ends it. */
#define GATHER(first, words, rest)                                              \
    va_list rest;                                                               \
    size_t count = 1;                                                           \
    va_start(rest, first);                                                      \
    while (va_arg(rest, char *)) count++;                                       \
    va_end(rest);                                                               \
    char *words[count + 1];                                                     \
    words[0] = (char *)first;                                                   \
    va_start(rest, first);                                                      \
    for (size_t index = 1; index <= count; index++) words[index] = va_arg(rest, char *)

EXPORTED int execl(const char *path, const char *first, ...) {
    GATHER(first, words, rest);
    va_end(rest);
    return execve(path, words, environ);
}

EXPORTED int execlp(const char *name, const char *first, ...) {
    GATHER(first, words, rest);
    va_end(rest);
    return execvpe(name, words, environ);
}

EXPORTED int execle(const char *path, const char *first, ...) {
    GATHER(first, words, rest);
    char *const *variables = va_arg(rest, char *const *);
    va_end(rest);
    return execve(path, words, variables);
}

struct spawn {
    __typeof__(posix_spawn) *function;
    pid_t *child;
    const char *name, *program;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *words, *const *variables;
    enum entry entry;
    int result;
};

static void *run_spawn(void *given) {
    struct spawn *it = given;
    prepare_for(it->program, it->entry);
    it->result = it->function(it->child, it->name, it->actions, it->attributes, it->words, WITH_LIBRARY(it->variables));
    return NULL;
}

/* Supervision binds the thread that asks for it and its children, so a short-lived thread has to ask. */
static int spawn(struct spawn it) {
    it.entry = perf_gate_entry_into(it.program);
    pthread_t thread;
    if (it.entry != NEEDS_SUPERVISION) {
        run_spawn(&it);
        return it.result;
    }
    int error = pthread_create(&thread, NULL, run_spawn, &it);
    if (error) return error;
    pthread_join(thread, NULL);
    return it.result;
}

EXPORTED int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    return spawn((struct spawn){NEXT(posix_spawn), child, path, path, actions, attributes, words, variables, PRELOADED, 0});
}

EXPORTED int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) {
    char file[PATH_MAX];
    return spawn((struct spawn){NEXT(posix_spawnp), child, name, on_path(name, file), actions, attributes, words, variables, PRELOADED, 0});
}

/* The C library opens this file in the new process, where no wrapper sees it. */
EXPORTED int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd, const char *path, int flags, mode_t mode) {
    return may_open(AT_FDCWD, path, flags) ? NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, flags, mode) : EROFS;
}

/* These two start a shell with the process's own environment, where no wrapper sees it. */
static void restore_own_environment(void) {
    char **room = alloca(room_for(environ));
    if (with_library(environ, room) != room) return;
    while (!is_preload(*room)) room++;
    setenv("LD_PRELOAD", *room + sizeof PRELOAD - 1, 1);
}

EXPORTED int system(const char *line) {
    restore_own_environment();
    return NEXT(system)(line);
}

EXPORTED FILE *popen(const char *line, const char *mode) {
    restore_own_environment();
    return NEXT(popen)(line, mode);
}

/* A container's processes have other files than ours, and can reach neither this library nor the log. */
EXPORTED int chroot(const char *path) {
    note_path(UNRECORDED, AT_FDCWD, "/proc/self/exe");
    return NEXT(chroot)(path);
}

EXPORTED int mount(const char *source, const char *target, const char *type, unsigned long flags, const void *data) {
    note_path(UNRECORDED, AT_FDCWD, "/proc/self/exe");
    return NEXT(mount)(source, target, type, flags, data);
}
