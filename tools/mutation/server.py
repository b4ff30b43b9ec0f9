"""Runs each of lit's conversions in a fork of a process that has already imported the reference.

Starting Python and importing take most of a lit test's time, and a survivor may need them all.
"""

import importlib
import marshal
import os
import shlex
import socket
import socketserver
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

_CLIENT = Path(__file__).with_name("client.py")


class _Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    around: Callable[[], AbstractContextManager[None]]

    def finish_request(self, request: socket.socket, _: object) -> None:  # type: ignore[override]
        for number, stream in enumerate(socket.recv_fds(request, 1, 3)[1]):
            os.dup2(stream, number)
            os.close(stream)
        kind, arguments, folder = marshal.load(request.makefile("rb"))
        os.chdir(folder)
        sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
        sys.stderr = os.fdopen(2, "w", buffering=1, closefd=False)
        with self.around():
            status = _convert(kind, arguments)
        sys.stdout.flush()
        sys.stderr.flush()
        request.sendall(bytes([status]))


def _convert(kind: str, arguments: list[str]) -> int:
    try:
        return int(importlib.import_module(f"profref.cli.{kind}").main(arguments))
    except Exception:
        traceback.print_exc()
        return 1  # As Python itself exits, so that no test is stricter here than outside.


@contextmanager
def converters(around: Callable[[], AbstractContextManager[None]]) -> Iterator[dict[str, Path]]:
    """Serve conversions, each inside `around()`. Gives a command for each converter."""
    with TemporaryDirectory() as folder, _Server(f"{folder}/socket", None) as server:  # type: ignore[arg-type]
        server.around = around
        scripts = {kind: Path(folder, kind) for kind in ("profgen", "perf2bolt")}
        for kind, script in scripts.items():
            client = shlex.join([sys.executable, "-IS", str(_CLIENT), f"{folder}/socket", kind])
            script.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
            script.chmod(0o755)
        process = get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield scripts
        finally:
            process.kill()
            process.join()
