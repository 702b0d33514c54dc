"""Ending a command on Ctrl-C or SIGTERM, whatever it is doing. This module must stay quick to import.

The main thread gets a KeyboardInterrupt and a moment to tidy up. Then the process ends anyway, which loses nothing,
since every command survives being killed. Python runs a signal's handler only between two of the main thread's
instructions, so a small process, the guard, hears of the signal too. It tells a thread here, which serves while the
main thread is in a long native call. If that call holds Python's lock as well, the guard kills this process.
"""

import atexit
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, NoReturn

STOPPED = "uavpipe: stopped; finished work is kept for the next run\n"
EXIT_CODE = 1
TIDY_S, KILL_S = 2.0, 4.0  # after the signal; both within the 5 s that are promised
CHILDREN_S = 0.5  # for other processes to end, once told to
SIGNALS = (signal.SIGINT, signal.SIGTERM)

# Its input has the number of each signal that the command gets, and ends with the command.
_GUARD = f"""
import os, select, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process
command, deadline = os.getppid(), None
while select.select([0], [], [], deadline and max(deadline - time.monotonic(), 0))[0]:
    if not (numbers := os.read(0, 256)):
        os._exit(0)
    if not deadline and set(numbers) & {set(map(int, SIGNALS))}:
        deadline = time.monotonic() + {KILL_S}
        os.write(1, b"!")
try:
    os.write(2, {STOPPED.encode()!r})
finally:
    if os.getppid() == command:
        os.kill(command, 9)
"""


def run_stoppably(command: Callable[[ExitStack], object]) -> None:
    """Run the whole of a program. What it puts on the stack is closed as the process ends, even by force."""
    stop = _Stop()
    try:
        stop.listen()
        command(stop.at_exit)
    finally:
        stop.interrupting = False
        if stop.heard:  # whatever a library has made of the KeyboardInterrupt
            stop.end()


class _Stop:
    def __init__(self) -> None:
        self.at_exit = ExitStack()
        self.heard, self.interrupting = False, True
        self._guard: subprocess.Popen[bytes] | None = None
        self._ending = threading.Lock()

    def listen(self) -> None:
        for number in SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as a shell sets Ctrl-C for a job in the background
                signal.signal(number, self._hear)
        atexit.register(self._leave)  # first, so that it runs after the libraries' own
        if sys.platform != "win32":
            with suppress(OSError):  # no more processes are allowed
                self._start_guard()

    def _start_guard(self) -> None:
        words = [sys.executable, "-I", "-S", "-c", _GUARD]
        guard = subprocess.Popen(words, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert guard.stdin and guard.stdout
        self._guard, notices, news = guard, guard.stdin, guard.stdout
        os.set_blocking(notices.fileno(), False)
        signal.set_wakeup_fd(notices.fileno(), warn_on_full_buffer=False)
        os.register_at_fork(after_in_child=lambda: self._leave_fork(notices.close))
        threading.Thread(target=self._await_news, args=(news,), name="uavpipe-stop", daemon=True).start()

    def _await_news(self, news: IO[bytes]) -> None:
        if news.read(1):
            self._end_soon()

    @staticmethod
    def _leave_fork(close: Callable[[], None]) -> None:
        """The signals of a data loader's process are not the command's."""
        signal.set_wakeup_fd(-1)
        close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _hear(self, *_: object) -> None:
        if self.heard:  # a second Ctrl-C is not to cut the tidying short
            return
        self.heard = True
        sys.unraisablehook, threading.excepthook = lambda _: None, lambda _: None
        if not self.interrupting:
            self.end()
        threading.Thread(target=self._end_soon, daemon=True).start()
        raise KeyboardInterrupt

    def _end_soon(self) -> None:
        time.sleep(TIDY_S)
        self.end()

    def end(self) -> NoReturn:
        self.heard = True
        self._ending.acquire()  # and never released: a second thread waits here for the end
        try:
            _end_children()
            self.at_exit.close()
            sys.stdout.flush()
        finally:
            with suppress(OSError):
                os.write(2, ("\r\x1b[2K\x1b[?25h" * os.isatty(2) + STOPPED).encode())  # a progress bar hides the cursor
            os._exit(EXIT_CODE)

    def _leave(self) -> None:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_IGN)  # the work is done
        self.at_exit.close()
        if self._guard:
            signal.set_wakeup_fd(-1)
            self._guard.kill()
            self._guard.wait()


def _end_children() -> None:
    """All but Python's resource tracker, which follows by itself once it has freed the semaphores of the others."""
    import psutil

    ended = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "resource_tracker" not in " ".join(child.cmdline()):
                child.kill()
                ended.append(child)
    psutil.wait_procs(ended, CHILDREN_S)
