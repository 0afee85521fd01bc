"""What a new interpreter does before it runs the program: it starts the server, or asks it for a fork."""

from __future__ import annotations

import array
import marshal
import os
import resource
import signal
import socket
import sys

from tunefork_preload import FOLDER_VARIABLE, MODULES_VARIABLE, children, process
from tunefork_preload.journal import Journal
from tunefork_preload.preloaded import Preloaded
from tunefork_preload.server import fork_server
from tunefork_preload.trial import Request
from tunefork_preload.watcher import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO, NoReturn

# A wrapper script may run several Python programs. Each of them gets a server, and so does each rank.
MAX_SERVERS = 12
# Code after `-c` is told apart by this many characters, so that a parameter in it does not add a server each time.
CODE_PREFIX = 48
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def start() -> None:
    """Returns in the process that is to run the program, which may be this one or a fork of the server."""
    modules, folder = os.environ[MODULES_VARIABLE].split(","), os.environ[FOLDER_VARIABLE]
    hidden = None if children.starts_ranks(process.program()) else children.remove_variables()
    try:
        reason = _start_warm(modules, folder)
    except (OSError, EOFError) as error:
        reason = f"the process that holds the modules cannot be reached ({error})"
    if reason:
        process.say(f"this is a cold start, because {reason}")
    elif hidden:
        children.hook_forkserver(hidden)


def _start_warm(modules: list[str], folder: str) -> str | None:
    """Returns the reason, if there is one that the user should know, why this process has to run the program."""
    os.makedirs(folder, 0o700, exist_ok=True)
    if sys.argv[0] in ("", "-"):
        return "the program is read from standard input"
    if not all(map(os.get_inheritable, process.open_files())):
        return "Python opened a file as it started"
    request, program = Request.of_this_process(), process.program()
    if sys.argv[0] == "-c":
        program[-1] = program[-1][:CODE_PREFIX]
    identity = repr([sys.executable, program, modules, os.environ.get("LOCAL_RANK")]).encode()
    address = f"{folder}/{int.from_bytes(identity, 'big') % (2**61 - 1):x}"
    with socket.socket(socket.AF_UNIX) as endpoint:
        if os.path.exists(address):
            endpoint.connect(address)
            return _ask_for_fork(endpoint, request)
        if sum("." not in name for name in os.listdir(folder)) >= MAX_SERVERS:
            return f"this worker has already run {MAX_SERVERS} different Python programs"
        endpoint.bind(address)
        endpoint.listen()
        journal = Journal(f"{address}.journal")
        if not fork_server(endpoint, journal, Preloaded(modules, folder, request.env), request):
            Watcher(modules, journal).start()
    return None


def _ask_for_fork(connection: socket.socket, request: Request) -> str:
    """Returns only if the server refuses."""
    connection.sendmsg([b"+"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", request.files))])
    connection.sendall(marshal.dumps(vars(request)))
    with connection.makefile("rb") as reader:
        answer = marshal.load(reader)
        if isinstance(answer, int):
            for file in request.files[3:]:
                os.close(file)
            _stand_in_for(answer, connection, reader)
    return str(answer)


def _stand_in_for(pid: int, connection: socket.socket, reader: BinaryIO) -> NoReturn:
    """Passes on a wrapper's signals to the trial, and then ends as the trial did."""
    status: int = signal.SIGKILL
    try:
        for number in _FORWARDED:
            signal.signal(number, lambda number, _: _forward(pid, number))
        process.leave_run()  # The host signals the trial itself, which must not get each signal twice.
        connection.sendall(b"+")
        status = marshal.load(reader)
    except (OSError, EOFError):
        _forward(pid, signal.SIGKILL)
    finally:
        if os.WIFSIGNALED(status):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if status != signal.SIGKILL:
                signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
            os.kill(os.getpid(), os.WTERMSIG(status))
        os._exit(os.WEXITSTATUS(status))


def _forward(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        return
