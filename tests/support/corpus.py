"""For tests of `check --corpus`: a folder of cases, with a converter that can be held up."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from support import gate

_COMMAND = "import sys; from profaudit.cli.main import main; sys.exit(main())"


def write_corpus(path, *cases):
    tables = ("".join(f"{k} = {json.dumps(v)}\n" for k, v in case.items()) for case in cases)
    path.write_text("version = 1\n" + "".join(f"[[case]]\n{table}" for table in tables))
    return path


class Site:
    """Each case has a trace of its own name, and the converter does what that name says.

    It writes LLVM's profile, but miscounts for `wrong`, and kills its worker for `fatal`. It notes
    each conversion, and waits while a file `NAME.hold` exists.
    """

    def __init__(self, folder, *names):
        self.folder = folder
        (folder / "scratch").mkdir(parents=True)
        shutil.copy(gate.LINE[0], folder / "app")
        shutil.copy(gate.LLVM_PROFILE, folder / "right.prof")
        header, rest = gate.LLVM_PROFILE.read_text().split("\n", 1)
        (folder / "wrong.prof").write_text(f"{header}7\n{rest}")
        (folder / "log").touch()
        self.tool = gate.fake_profgen(
            folder,
            f"""case "$*" in *skip-symb*) exit 1;; esac
cd '{folder}'
for word; do case $word in *.trace) name=${{word##*/}}; name=${{name%.trace}};; esac; done
echo $name >>log
echo $PPID >$name.worker; echo $$ >$name.tool; : >$name.started
[ $name = fatal ] && kill -9 $PPID && sleep 60
while [ -e $name.hold ]; do sleep 0.1; done
[ $name = wrong ] && cp wrong.prof "$out" || cp right.prof "$out" """,
        )
        for name in set(names) - {"missing"}:
            shutil.copy(gate.LINE[1], folder / f"{name}.trace")
        cases = ({"name": name, "binary": "app", "trace": f"{name}.trace"} for name in names)
        self.corpus = write_corpus(folder / "corpus.toml", *cases)
        self.journal = folder / "corpus.toml.journal"
        self.arguments = ["check", f"--corpus={self.corpus}", f"--tool={self.tool}"]
        self.arguments += ["--final-only", "--json"]
        self.environment = {**os.environ, "TMPDIR": str(folder / "scratch")}

    @contextmanager
    def running(self, *options):
        """In a group of its own, as a shell's job is."""
        with subprocess.Popen(
            [sys.executable, "-c", _COMMAND, *self.arguments, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=self.environment,
            process_group=0,
        ) as process:
            self.process = process
            try:
                yield process
            finally:
                process.kill()

    def run(self, *options):
        with self.running(*options) as process:
            return report_of(process)

    def hold(self, name):
        (self.folder / f"{name}.started").unlink(missing_ok=True)
        (self.folder / f"{name}.hold").touch()

    def release(self, name):
        (self.folder / f"{name}.hold").unlink()

    def wait_for(self, name):
        """Until the converter is at work on that case. Returns the id of the worker."""
        started = self.folder / f"{name}.started"
        gate.eventually(lambda: started.exists() or self.process.poll() is not None, 90)
        if not started.exists():
            self.process.kill()
            raise AssertionError(self.process.communicate())
        return int((self.folder / f"{name}.worker").read_text())

    def conversions(self):
        return (self.folder / "log").read_text().split()

    def kept(self):
        return self.journal.read_text().count('"fingerprint"') if self.journal.exists() else 0

    def nothing_runs(self, name):
        return all(gate.is_gone(self.folder / f"{name}.{what}") for what in ("tool", "worker"))


def report_of(process):
    stdout, stderr = process.communicate(timeout=240)
    assert "Traceback" not in stderr, stderr
    report = json.loads(stdout)
    assert report["exit_status"] == process.returncode
    return report


def statuses(report):
    return [(case["name"], case["exit_status"]) for case in report["cases"]]
