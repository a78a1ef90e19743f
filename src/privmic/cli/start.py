"""Where the command begins. Signals are seen to before anything slow is imported."""

import atexit
import gc
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

_STOPS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU")
    if hasattr(signal, name)
]


class _Stop(BaseException):
    """Unwinding removes half-written outputs; being killed outright would not."""


def main() -> None:
    # The matrices here are small: threads in the linear algebra would only slow start-up and spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # or every installed package is searched
    status: list[int] = []
    atexit.register(_leave, status)  # first, so that it runs after every library's own tidying
    gc.set_threshold(1_000_000)  # imports make many objects and no garbage
    heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    received: list[int] = []

    def handle(handler: Any) -> None:
        for number in heeded:
            signal.signal(number, handler)

    def stop(number: int, frame: FrameType | None) -> None:
        received.append(number)
        handle(signal.SIG_IGN)  # a second one must not cut the tidying short
        sys.unraisablehook = insist
        raise _Stop

    def insist(lost: Any) -> None:
        """A finaliser or a compiler's callback swallows what is raised in it, so the signal is sent again."""
        if isinstance(lost.exc_value, _Stop):
            from threading import Timer

            handle(stop)
            Timer(0.01, os.kill, (os.getpid(), received[0])).start()

    try:
        handle(stop)
        with _compiling_alongside():
            from privmic.cli import app

            app.main()
    except SystemExit as end:
        status += [end.code] if isinstance(end.code, int) else []
        raise
    finally:
        handle(signal.SIG_IGN if received else signal.SIG_DFL)
        if received:  # whatever a library made of the exception
            os._exit(128 + received[0])


@contextmanager
def _compiling_alongside() -> Iterator[None]:
    """The first release after an install shares its compiling with a second process. Only time depends on that."""
    helper = None
    with suppress(OSError):
        if sys.argv[1:2] == ["release"] and (os.cpu_count() or 1) > 1 and _is_cache_empty():
            command, nowhere = [sys.executable, "-P", "-m", "privmic.cli.rehearsal"], subprocess.DEVNULL
            helper = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
    try:
        yield
    finally:
        if helper:
            helper.kill()  # Numba's files take their names only once they are whole
            helper.wait()


def _is_cache_empty() -> bool:
    """Without importing Numba. A package that cannot be written has its cache elsewhere, and gets no help."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[1] / "synthesis" / "model")
    return not folder.exists() or (
        os.access(folder, os.W_OK) and not any(folder.glob("*/particles.draw-*.nbi"))
    )


def _leave(status: list[int]) -> None:
    """Taking the libraries' objects apart one by one would be a tenth of a small command's time."""
    with suppress(OSError, AttributeError):  # a stream that fails or is missing is left to Python
        sys.stdout.flush()
        sys.stderr.flush()
        if status:
            os._exit(status[0])
