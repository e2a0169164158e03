"""Runs a program in a copy of an interpreter that has made its third-party imports already.

The command still starts as the user wrote it. Its Python hands its arguments, variables and streams to
the warm interpreter, waits, and ends as the copy did.
"""

from __future__ import annotations

import array
import atexit
import contextlib
import ctypes
import fcntl
import gc
import importlib
import io
import json
import os
import select
import signal
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from . import gpu, imports, job

STREAMS = [0, 1, 2]
# Holds the id of the Python that the command itself has started.
FIRST_PYTHON = "PERF_GATE_FIRST_PYTHON"
_variables_at_start = dict(os.environ)
_is_forked = False


def _program() -> list[str]:
    """What follows the interpreter's name, if that is a script or `-m` and a module."""
    with open("/proc/self/cmdline", "rb") as file:
        words = [os.fsdecode(word) for word in file.read().split(b"\0")[1:-1]]
    while words[:1] in (["-u"], ["-B"]):
        del words[0]
    return words if words and (words[0] == "-m" or os.path.isfile(words[0])) else []


def _name_of(program: list[str]) -> str:
    return " ".join(program[: 2 if program[:1] == ["-m"] else 1])


def _circumstances() -> list[object]:
    """What a wrapper such as `taskset`, `numactl` or `ulimit` may have changed, which a copy would lack."""
    found: list[object] = [sys.executable, os.getuid(), os.nice(0), sorted(os.sched_getaffinity(0))]
    with contextlib.suppress(OSError), open("/proc/self/limits", encoding="utf-8") as limits:
        found.append(limits.read())
    with contextlib.suppress(OSError), open("/proc/self/numa_maps", encoding="utf-8") as maps:
        found.append(maps.readline().split()[1:2])
    return found


def offer_imports() -> None:
    """Has this process say at its exit what could be imported ahead for it."""
    atexit.unregister(_reply_with_imports)
    if not _is_forked and os.environ.get(FIRST_PYTHON) == str(os.getpid()):
        atexit.register(_reply_with_imports)


def _reply_with_imports() -> None:
    if program := _program():
        recipe = {
            "executable": sys.executable,
            "program": _name_of(program),
            # This stands for `-B` too.
            "variables": {**_variables_at_start, "PYTHONDONTWRITEBYTECODE": "1" if sys.flags.dont_write_bytecode else ""},
            "path": [folder for folder in sys.path if os.path.isabs(folder) and not job.is_of_project(folder)],
            "imports": imports.third_party(),
        }
        job.reply("recipe", recipe)


def hand_over() -> None:
    """Has the warm interpreter run this process's program, if there is one that can."""
    # A Python that another has started, such as a rank or a worker, starts cold.
    is_first = os.environ.setdefault(FIRST_PYTHON, str(os.getpid())) == str(os.getpid())
    warm, program = job.current["warm"], _program()
    if not (warm and is_first and _name_of(program) == warm["program"]):
        return
    request = {
        "program": program,
        "folder": os.getcwd(),
        "variables": dict(os.environ),
        "path": sys.path,
        "circumstances": _circumstances(),
    }
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(warm["socket"])
        connection.sendmsg([b"!"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", STREAMS))])
        connection.sendall(json.dumps(request).encode() + b"\n")
        answer = connection.makefile().readline()
    if answer == "unlike\n":
        job.reply("cold", "its command changes the limits, the CPUs or the user of its Python")
        return
    code = int(answer or 1)
    if code < 0:
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)


@contextlib.contextmanager
def _lock_on(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


def wait_for_imports() -> None:
    """Lets an interpreter that is starting beside this process finish, so that it disturbs no timing."""
    if folder := job.current.pop("starting", None):
        with _lock_on(folder):
            pass


def serve(folder: str) -> NoReturn:
    """Is the warm interpreter. It makes the file `ready` or `refusal` in its folder, which holds its recipe."""
    for stream in STREAMS:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    with open(os.path.join(folder, "recipe.json"), encoding="utf-8") as file:
        recipe = json.load(file)
    sys.path[:] = recipe["path"]
    job.current["roots"] = recipe["roots"]
    with _lock_on(folder):
        edits = _import_ahead(recipe, folder)
        _hash_triton()
    # The collector would otherwise touch, and so copy, every page of the imports in each copy.
    gc.freeze()
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(os.path.join(folder, "socket"))
    listener.listen()
    os.rename(os.path.join(folder, "recipe.json"), os.path.join(folder, "ready"))
    while True:
        with listener.accept()[0] as connection:
            streams = socket.recv_fds(connection, 1, len(STREAMS))[1]
            request = json.loads(connection.makefile().readline())
            answer = "unlike"
            if request["circumstances"] == _circumstances():
                ended, running = os.pipe()
                if not (child := os.fork()):
                    for descriptor in (ended, listener.detach(), connection.detach()):
                        os.close(descriptor)
                    _run(request, streams, edits)
                os.close(running)
                answer = str(_wait(child, ended, connection))
            for stream in streams:
                os.close(stream)
            with contextlib.suppress(OSError):
                connection.sendall(f"{answer}\n".encode())


def _import_ahead(recipe: dict[str, Any], folder: str) -> dict[str, str | None]:
    """Makes the recipe's imports, and gives what they did to the variables."""
    edits: dict[str, str | None] = {}
    # PyTorch then counts the GPUs without starting CUDA.
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")
    for index, step in enumerate(recipe["imports"]):
        _apply(step["variables"])
        if step["module"] in sys.modules:
            continue
        before, known = dict(os.environ), set(sys.modules)
        with contextlib.suppress(Exception):
            importlib.import_module(step["module"])
        edits.update(imports.edits_since(before))
        if obstacle := _obstacle(set(sys.modules) - known):
            _start_over(recipe, index, f"importing {step['module']} {obstacle}", folder)
    return edits


def _hash_triton() -> None:
    """Before its first kernel, Triton hashes its own library of 400 MB, and keeps the result for the life of the process."""
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        with contextlib.suppress(Exception):
            vars(sys.modules[name])["triton_key"]()


def _obstacle(new_modules: set[str]) -> str | None:
    """What has made this interpreter unfit to be copied."""
    if gpu.has_started():
        return "starts CUDA"
    if threading.active_count() > 1:
        return "starts a thread"
    files = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in new_modules)
    return "loads the project's code" if any(isinstance(it, str) and job.is_of_project(it) for it in files) else None


def _start_over(recipe: dict[str, Any], index: int, reason: str, folder: str) -> NoReturn:
    """Becomes a new interpreter, which makes only the imports before the one at fault."""
    with open(os.path.join(folder, "refusal"), "w", encoding="utf-8") as file:
        file.write(reason)
    if all(step["is_of_python"] for step in recipe["imports"][:index]):
        os._exit(0)
    with open(os.path.join(folder, "recipe.json"), "w", encoding="utf-8") as file:
        json.dump({**recipe, "imports": recipe["imports"][:index]}, file)
    with open("/proc/self/cmdline", "rb") as line:
        os.execve(sys.executable, line.read().split(b"\0")[:-1], _variables_at_start)


def _apply(edits: dict[str, str | None]) -> None:
    for name, value in edits.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _wait(child: int, ended: int, connection: socket.socket) -> int:
    """Waits for a copy, and ends it early if the process that it stands for has gone."""
    # The pipe tells of an exit at once, unless a worker of the program still holds it.
    while not os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        if connection.fileno() in select.select([ended, connection.fileno()], [], [], 0.05)[0]:
            os.kill(child, signal.SIGKILL)
    os.close(ended)
    with contextlib.suppress(OSError):
        os.killpg(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _run(request: dict[str, Any], streams: list[int], edits: dict[str, str | None]) -> NoReturn:
    """Is a copy: takes on the place of the process that asked, and runs its program."""
    global _is_forked
    _is_forked = True
    os.setpgid(0, 0)
    for stream, number in zip(streams, STREAMS):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["folder"])
    # What this process starts must stay with the recorder that it has loaded itself.
    recorder = {"LD_PRELOAD": os.environ.get("LD_PRELOAD")}
    os.environ.clear()
    _apply({**request["variables"], **edits, **recorder})
    sys.path[:] = request["path"]
    sys.path_importer_cache.clear()
    code = 1
    try:
        job.load()
        sys.modules["perf_gate_hook"].begin()
        _run_as_main(request["program"])
        code = 0
    except SystemExit as end:
        if end.code is None or isinstance(end.code, int):
            code = end.code or 0
        else:
            print(end.code, file=sys.stderr)
    except BaseException:  # noqa: BLE001
        sys.excepthook(*sys.exc_info())
    finally:
        _exit(code)


def _run_as_main(program: list[str]) -> None:
    import runpy

    if program[0] == "-m":
        sys.argv[:] = program[1:]
        sys.path.insert(0, os.getcwd())
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = program
        sys.path.insert(0, os.path.dirname(os.path.realpath(program[0])))
        runpy.run_path(os.path.abspath(program[0]), run_name="__main__")


def _flush(streams: Iterable[Any]) -> None:
    for stream in streams:
        with contextlib.suppress(Exception):
            stream.flush()


def _exit(code: int) -> NoReturn:
    """Does what a program expects of its exit, but does not take the third-party modules apart, which is slow."""
    try:
        vars(threading)["_shutdown"]()
        atexit._run_exitfuncs()
        # The collector may close a file before the buffer that writes to it.
        _flush(it for it in gc.get_objects() if issubclass(type(it), io.IOBase))
        # A finaliser might wait for a daemon thread, which only Python's own exit can stop.
        if threading.active_count() == 1:
            for name in imports.of_project:
                sys.modules.pop(name, None)
            gc.collect()
        _flush([sys.stdout, sys.stderr])
        ctypes.CDLL(None).fflush(None)
        if job.current["explains"]:
            gpu.tracer().perf_gate_trace_end()
    finally:
        os._exit(code)
