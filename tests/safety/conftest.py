import os
import shutil
import subprocess
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


@pytest.fixture
def server(monkeypatch):
    """A web server on loopback, at `url`. `callers` are the connections that it has had."""
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "5")

    class Handler(BaseHTTPRequestHandler):
        timeout = 2

        def handle(self):
            web.callers.append(self.client_address)
            super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.callers, web.url = [], f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=[0.01]).start()
        yield web
        web.shutdown()


@dataclass(frozen=True)
class Trapped:
    """Runs Python as cron would for a new user, with trap.c in it and in all its children."""

    folder: Path
    library: Path

    def python(self, *arguments, **variables):
        (home := self.folder / "home").mkdir(exist_ok=True)
        # Nothing is inherited: the libraries fall silent where they see pytest, CI or an opt-out.
        environment = {
            "HOME": home,
            "PATH": os.defpath,
            "LD_PRELOAD": self.library,
            "TRAP_LOG": self.folder / "trap.log",
        }
        environment |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"} | variables
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True, timeout=280)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def log(self):
        """Each call's process id, name and target."""
        return [line.split(maxsplit=2) for line in (self.folder / "trap.log").read_text().splitlines()]

    def caught(self):
        return [entry for entry in self.log() if entry[1] != "armed"]


@pytest.fixture(scope="session")
def trap_library(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the trap needs Linux and a C compiler")
    library = tmp_path_factory.mktemp("trap") / "trap.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("trap.c"), "-ldl"], check=True)
    return library


@pytest.fixture
def trapped(tmp_path, trap_library):
    return Trapped(tmp_path, trap_library)
