"""Runs examples/traces/from_valgrind.py on logs, as its users do."""
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).parent
CONVERTER = [sys.executable, HERE / "../../examples/traces/from_valgrind.py"]
OLD_LOG = (HERE / "valgrind-3.19.log").read_bytes()
NEW_LOG = (HERE / "valgrind-3.27.log").read_bytes()

# What calls.cpp does, after the 72,704 bytes that libstdc++ takes at start-up.
CALLS = (
    "+72704 +100 +256 +10 +200 +192 -5 +24 -6 +384 -7 +72 -8 +24 -9 +1 -10 "
    "+40 +80 -11 -12 +21 +45 -13 -14 -1 -2 -3 -4 -0"
)
CALLS_BUT_VALLOC = (
    "+72704 +100 +256 +200 +192 -4 +24 -5 +384 -6 +72 -7 +24 -8 +1 -9 "
    "+40 +80 -10 -11 +21 +45 -12 -13 -1 -2 -3 -0"
)


def run(log, *arguments):
    return subprocess.run([*CONVERTER, *arguments], input=log, capture_output=True, timeout=60)


class Converter(unittest.TestCase):
    def expect(self, log, trace, skipped=()):
        """`log` gives `trace`, and one line on stderr for each of `skipped`."""
        done = run(log if isinstance(log, bytes) else "\n".join([*log, ""]).encode())
        self.assertEqual(done.stdout.decode().splitlines(), trace.split())
        notes = done.stderr.decode().splitlines()
        self.assertEqual(len(notes), len(skipped), notes)
        for pattern in skipped:
            self.assertRegex(done.stderr.decode(), f"(?m)skipped .*{pattern}$")
        self.assertEqual(done.returncode, 0)

    def test_valgrind_3_19(self):
        self.expect(OLD_LOG, CALLS, ["other processes: 4"])

    def test_valgrind_3_27(self):
        self.expect(NEW_LOG, CALLS_BUT_VALLOC, ["other processes: 4", "size is not in the log: 1"])

    def test_a_log_reads_the_same_however_it_was_saved(self):
        for log in [
            b"\xef\xbb\xbf" + OLD_LOG.replace(b"\n", b"\r\n"),
            OLD_LOG.replace(b"\n", b" \n\n").rstrip(),
            OLD_LOG.replace(b"--119", b"--00:00:00:00.908 119"),
            OLD_LOG.replace(b"--119", b"caf\xe9 \0 malloc(5) = 0x10\nno newline--119"),
            b"==11983== Command: ./a.out malloc(5) = 0x10\n" + OLD_LOG,
            b"x" * 1_000_000 + b"\n" + b"f(1" * 300_000 + b"\n" + OLD_LOG,
        ]:
            with self.subTest(log[:60]):
                self.expect(log, CALLS, ["other processes: 4"])

    def test_other_spellings(self):
        log = [
            "--1-- aligned_alloc(64, 128) = 0x10",
            "--1-- free_aligned_sized(0x10, 64, 128)",
            "--1-- _Znwj(7) = 0x20",
            "--1-- free_sized(0x20, 7)",
            "--1-- __builtin_vec_new(9) = 0x30",
            "--1-- __builtin_vec_delete(0x30)",
            "--1-- free(0x0)",
        ]
        self.expect(log, "+128 -0 +7 -1 +9 -2")

    def test_two_calls_on_a_line(self):
        log = [
            "--1-- realloc(0x0,16)malloc(16) = 0x10",
            "--1-- realloc(0x0,0)malloc(0) = 0x20",
            "--1-- calloc(9223372036854775808,4)free(0x10)",
            "--1-- malloc_usable_size(0x0)malloc(24) = 0x30",
            "--1-- malloc_usable_size(0x30) = 24",
        ]
        self.expect(log, "+16 +1 -0 +24")

    def test_a_refused_call_is_no_event(self):
        log = [
            "--1-- malloc(12) = 0x10",
            "--1-- reallocarray(0x10,9223372036854775808,4) = 0",
            "--1-- reallocarray(0x10,17592186044416,4) = 0x0",
            "--1--  = 0x0",
            "--1-- posix_memalign(0x1FFF0004C0, 3, 19) = 0",
            "--1-- realloc(0x10,9223372036854775808)Argument 'size' of function realloc is fishy",
            "==1== ",
            "--1--  = 0x0",
            "--1-- malloc(13) = 0x20",
            "--1-- free(0x10)",
        ]
        self.expect(log, "+12 +13 -0")

    def test_a_realloc_may_stay_in_place(self):
        log = ["--1-- malloc(9) = 0x10", "--1-- realloc(0x10,4) = 0x10", "--1-- free(0x10)"]
        self.expect(log, "+9 +4 -0 -1")

    def test_threads_switch_between_a_call_and_its_result(self):
        log = [
            "--1-- malloc(5)malloc(7) = 0x70",
            "--1--  = 0x50",
            "--1-- malloc(9)the program's own output",
            " = 0x90",
            "--1-- free(0x50)",
            "--1-- free(0x90)",
        ]
        self.expect(log, "+7 +5 +9 -1 -2")

    def test_a_child_writes_between_a_call_and_its_result(self):
        log = [
            "--1-- malloc(5)--2-- malloc(200) = 0x20",
            "--2-- free(0x20)",
            " = 0x50",
            "--2-- malloc(201)--1-- malloc(6) = 0x60",
            "--1-- free(0x50)",
            " = 0x60",
            "--1-- free(0x60)",
        ]
        self.expect(log, "+5 +6 -0 -1", ["other processes: 3"])

    def test_a_result_that_may_be_a_childs_is_not_guessed(self):
        log = ["--1-- malloc(5)--2-- malloc(200) = 0x10", " = 0x20", "--1-- malloc(6) = 0x30"]
        self.expect(log, "+6", ["other processes: 1", "child-silent-after-fork.*: 1"])

    def test_a_child_that_speaks_before_its_parent_is_pointed_out(self):
        log = ["--10-- malloc(333) = 0x10", "--9-- malloc(44) = 0x10"]
        self.expect(log, "+333", ["parent process.*child-silent-after-fork.*: 1"])

    def test_an_address_that_is_handed_out_again_was_given_up(self):
        self.expect(["--1-- malloc(5) = 0x10", "--1-- malloc(6) = 0x10"], "+5 +6 -0")

    def test_what_cannot_be_followed_is_counted(self):
        log = b"--1-- malloc(5) = 0x10\n--1-- free(0x99)\n--1-- novel(0x10)\n--1-- malloc(6) = "
        self.expect(log, "+5", ["not allocated: 1", "unknown functions: 1", "result is not.*: 1"])

    def test_a_log_with_no_calls_says_how_to_make_one(self):
        for log in [b"", b"==1== Memcheck, a memory error detector\n", OLD_LOG.decode().encode("utf-16")]:
            done = run(log)
            self.assertEqual((done.returncode, done.stdout), (1, b""))
            self.assertIn(b"valgrind --trace-malloc=yes", done.stderr)

    def test_the_command_line(self):
        self.assertEqual(run(OLD_LOG, "2").stdout, b"+72704\n+100\n")
        self.assertEqual(run(OLD_LOG, "0").returncode, 0)
        self.assertIn(b"MAX_EVENTS", run(b"", "--help").stdout)
        self.assertIn(b"read from stdin", run(b"", "program.log").stderr)

    def test_a_closed_pipe_ends_it_quietly(self):
        pipe = subprocess.PIPE
        with subprocess.Popen(CONVERTER, stdin=pipe, stdout=pipe, stderr=pipe) as child:
            child.stdout.close()
            self.assertEqual(child.communicate(OLD_LOG)[1], b"")

    def test_the_installed_valgrind(self):
        with tempfile.TemporaryDirectory() as scratch:
            program = Path(scratch, "calls")
            subprocess.run(["g++", "-std=c++17", "-w", HERE / "calls.cpp", "-o", program], check=True)
            log = subprocess.run(["valgrind", "--trace-malloc=yes", program], capture_output=True)
        # The size of libstdc++'s block depends on its version.
        traces = [trace.split()[1:] for trace in (CALLS, CALLS_BUT_VALLOC)]
        self.assertIn(run(log.stderr).stdout.decode().split()[1:], traces)


if __name__ == "__main__":
    unittest.main()
