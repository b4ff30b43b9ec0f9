"""Debian's kernel, booted under qemu's software emulation with KASLR on and no network device."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from real_programs import StepError

_SECONDS = 1800
_MACHINE = "-accel tcg,tb-size=256 -cpu max -smp 1 -m 512 -nodefaults -nic none -display none"
_CLOCK = "-icount shift=2,sleep=off"
"""Time follows the instructions. By the wall clock, a logged guest would do little but tick."""


class Files(NamedTuple):
    image: Path
    """The compressed kernel that boots."""
    vmlinux: Path
    module: Path
    """With its debug info."""
    signed_module: Path
    busybox: Path


class Span(NamedTuple):
    start: int
    size: int


class Boot(NamedTuple):
    """Where the code was."""

    text: Span
    module: Span


def fetch(work: Path, meta_package: str = "linux-image-amd64") -> Files:
    """Download the packages, and unpack what is needed. Nothing is installed."""
    if not list(work.glob("vmlinux-*")):
        depends = _shell(f"apt-cache depends {meta_package}", work)
        (package,) = re.findall(r"Depends: (linux-image-\d\S+)", depends)
        release = package.removeprefix("linux-image-")
        module = f"lib/modules/{release}/kernel/drivers/block/loop.ko"
        _shell(f"apt-get download {package} {package}-dbg busybox-static", work)
        for deb, members in (
            ("busybox-static", "./bin/busybox"),
            (package, f"./boot/vmlinuz-{release} ./{module}"),
            (f"{package}-dbg", f"./usr/lib/debug/{module} ./usr/lib/debug/boot/vmlinux-{release}"),
        ):
            _shell(f"dpkg-deb --fsys-tarfile {deb}_*.deb | tar x --occurrence {members}", work)
        _shell("mv usr/lib/debug/boot/vmlinux-* .", work)
    patterns = "boot/vmlinuz-*", "vmlinux-*", "usr/**/loop.ko", "lib/**/loop.ko", "bin/busybox"
    return Files(*(next(work.glob(pattern)) for pattern in patterns))


def run(files: Files, work: Path, log: Path, log_size: int) -> Boot:
    """Log `log_size` bytes of the workload."""
    console = work / "console"
    console.write_text("")
    log.write_text("")
    with _qemu(files, _initramfs(files, work), console) as monitor:
        _wait_for("the boot", lambda: "READY" in console.read_text())
        boot = _read_console(console.read_text())
        for command in "stop", f"logfile {log}", "log in_asm,exec,nochain,int", "cont":
            monitor(command)
        _wait_for("the log", lambda: log.stat().st_size >= log_size)
        for command in "stop", "log none":
            monitor(command)
    return boot


def _initramfs(files: Files, work: Path) -> Path:
    root = work / "root"
    root.mkdir(exist_ok=True)
    shutil.copy(files.busybox, root)
    shutil.copy(files.signed_module, root)
    shutil.copy(Path(__file__).with_name("init.sh"), root / "init")
    (root / "init").chmod(0o755)
    _shell("ls | ./busybox cpio -o -H newc >../initramfs", root)
    return work / "initramfs"


@contextmanager
def _qemu(files: Files, initramfs: Path, console: Path) -> Iterator[Callable[[str], None]]:
    """Gives a function that runs one command of qemu's monitor."""
    command = ["timeout", str(_SECONDS), "qemu-system-x86_64", "-no-reboot"]
    command += [*_MACHINE.split(), *_CLOCK.split()]
    command += ["-kernel", str(files.image), "-initrd", str(initramfs), "-qmp", "stdio"]
    command += ["-append", "console=ttyS0 quiet panic=-1", "-serial", f"file:{console}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as qemu:

        def execute(name: str, **arguments: str) -> None:
            assert qemu.stdin and qemu.stdout
            print(
                json.dumps({"execute": name, "arguments": arguments}), file=qemu.stdin, flush=True
            )
            replies = (r for r in map(json.loads, qemu.stdout) if r.keys() & {"return", "error"})
            reply = next(replies, {"error": "it has ended"})
            if complaint := reply.get("error") or reply["return"]:
                raise StepError(f"qemu refused {name} {arguments}: {complaint}; see {console}")

        try:
            execute("qmp_capabilities")
            yield lambda line: execute("human-monitor-command", **{"command-line": line})
            execute("quit")
        finally:
            qemu.terminate()


def _read_console(text: str) -> Boot:
    symbols = {name: int(at, 16) for at, name in re.findall(r"(?m)^(\w+) T (_e?text)", text)}
    ((size, start),) = re.findall(r"(?m)^loop (\d+) .* Live 0x(\w+)", text)
    kernel = Span(symbols["_text"], symbols["_etext"] - symbols["_text"])
    return Boot(kernel, Span(int(start, 16), int(size)))


def _wait_for(what: str, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _SECONDS / 2
    while not is_done():
        if time.monotonic() > deadline:
            raise StepError(f"{what} did not finish in time")
        time.sleep(0.1)


def _shell(command: str, folder: Path) -> str:
    result = subprocess.run(
        command, shell=True, cwd=folder, capture_output=True, text=True, timeout=_SECONDS
    )
    if result.returncode:
        raise StepError(f"{command} failed:\n{result.stderr}")
    return result.stdout
