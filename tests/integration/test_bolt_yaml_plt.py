from support import build, require, run

# `first` and `second` share a resolver, so each has a PLT entry, and both have one name.
SOURCE = """
volatile int sink;
static void work(void) { sink++; }
static void *resolve(void) { return work; }
void first(void) __attribute__((ifunc("resolve")));
void second(void) __attribute__((ifunc("resolve")));
int main(int count, char **words) {
  for (int i = 0; i < 2000; i++) words[1][0] == '1' ? first() : second();
  return 0;
}
"""


def test_a_call_through_either_of_two_plt_entries_of_one_name_agrees(tmp_path):
    require("qemu-aarch64")
    program, trace = tmp_path / "program", tmp_path / "trace"
    flags = "--target=aarch64-linux-gnu -O0 -static -fuse-ld=lld -Wl,-q -xc -"
    build("clang-22", *flags.split(), "-o", program, input=SOURCE)
    for entry in "12":
        sampling = "--period", "97", "--depth", "16"
        run("profaudit", "record", "-o", trace, *sampling, "--", program, entry, check=True)
        case = "--binary", program, "--trace", trace, "--tool", require("perf2bolt-22")
        result = run("profaudit", "check", *case, "--", "--profile-format=yaml")
        assert result.returncode == 0, result.stdout + result.stderr
