"""For tests of `fit` and of drift: a small program to edit, build, record and convert."""

from support import INPUTS, build, require, run

LINE, PROBE = "-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"

SOURCE = """\
#define OUTLINED __attribute__((noinline))
volatile unsigned sink;
static unsigned cells[64];

static inline unsigned scramble(unsigned x) {
  x ^= x >> 7;
  x *= 2654435761u;
  return x ^ sink;
}

OUTLINED void note(unsigned x) {
  sink = x;
}

OUTLINED static unsigned step(unsigned x) {
  if (x & 1) {
    sink += 3;
    note(x);
  }

  x = scramble(x);
  if (x % 5 == 0)
    sink ^= x;
  return x + 1;
}

OUTLINED unsigned fill(unsigned n) {
  unsigned sum = 0;
  for (unsigned i = 0; i < n; i++) {
    cells[i % 64] = step(i);

    sum += cells[i / 2 % 64];
  }
  return sum;
}

int run(void) {
  for (unsigned round = 0; round < 40; round++)
    sink = fill(round + 30);
  return 0;
}
"""


def edited(*pairs, source=SOURCE):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def compiled(folder, source, *flags, name="app", compiler="clang-22"):
    """The source is always `app.c`, since local names may hold the file's."""
    require("ld.lld-22")
    (folder / "app.c").write_text(source)
    link = "-nostdlib", "-static", "-fuse-ld=lld", "-Wl,-q", "-o", name
    build(compiler, "-O1", "-g", *flags, "app.c", INPUTS / "start.c", *link, cwd=folder)
    return folder / name


def succeed(program, *arguments, **options):
    done = run(program, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def recorded(binary, *flags):
    require("qemu-x86_64")
    trace = binary.with_name(f"{binary.name}.trace")
    succeed("profaudit", "record", "-o", trace, "--period", "23", *flags, "--", binary)
    return trace


def sample_profile(binary, trace, *flags, name="profile"):
    out = binary.with_name(name)
    succeed(
        require("llvm-profgen-22"), "--binary", binary, "--perfscript", trace, "-o", out, *flags
    )
    return out


def bolt_profile(binary, trace, *flags, name="profile"):
    out, data = binary.with_name(name), trace.with_suffix(".data")
    succeed("profaudit", "convert", "--trace", trace, "--to", "perfdata", "-o", data)
    succeed(require("perf2bolt-22"), binary, "-p", data, "-o", out, "--ignore-build-id", *flags)
    return out
