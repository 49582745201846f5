"""board.run_kernel: right kernels pass, and each check names a kernel that is broken on purpose."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness.arguments import Block, InOut, Out, Scratch
from harness.errors import InputError
from harness.plugin.board import BoardUnderTest
from harness.results.records import Verdict
from harness.suite import kernels as suite
from testkit.benches import session_on, virtual_target, write_bench
from testkit.qemu import qemu_target

ROOT = Path(__file__).parents[2]
X = np.arange(1, 5, dtype=np.int32)
COPY = {"x": X, "out": Out(4, np.int32)}

# Each copies four words from a0 to a1 as it should, after a mistake of its own.
MISTAKES = {
    **{
        f"clobbers_{name}": (f"li {name}, 0", f"^{name} was not restored: 0x[0-9a-f]+ became 0x00000000$")
        for name in ["sp", "gp", "tp", *(f"s{n}" for n in range(12))]
    },
    "swaps_saved": ("mv t0, s1; mv s1, s2; mv s2, t0", "^s1 was not restored"),
    "word_past": ("sw zero, 16(a1)", "^wrote 4 bytes past `out`, from offset 16 of its 16$"),
    "byte_far_past": ("sb zero, 271(a1)", "^wrote 1 byte past `out`, from offset 271 "),
    "copies_guard": ("lw t0, 16(a0); sw t0, 16(a1)", "^wrote [34] bytes past `out`"),
    "before": ("sh zero, -2(a1)", "^wrote 2 bytes before `out`, from offset -2$"),
    "past_input": ("sw zero, 16(a0)", "^wrote 4 bytes past `x`"),
    "changes_input": ("li t0, 9; sb t0, 5(a0)", "^changed 1 byte of the input `x`, from offset 5$"),
    "callers_frame": ("sw zero, 0(sp)", "^wrote 4 bytes into its caller's stack frame$"),
    "deep_frame": ("li t0, 16388; sub t0, sp, t0; sw zero, 0(t0)", "^stack overflow: used at least 16,388 "),
    "huge_frame": ("li t0, 50000; sub sp, sp, t0; sw zero, 0(sp)", "^stack overflow: used at least 50,000 "),
    "recurses": ("addi sp, sp, -16; sw ra, 0(sp); call recurses", "^stack overflow"),
    "illegal": ("nop; .word 0xffffffff", r"^illegal instruction at 0x[0-9a-f]+ \(illegal\+0x2\)$"),
    "illegal_and_lost": ("li sp, 1; li gp, 1; li tp, 1; unimp", "^illegal instruction"),
    "spins": ("1: j 1b", r"^never returned: stopped after .* s, at .*\(spins\+0x0\)$"),
    "sleeps": ("1: wfi; j 1b", "^never returned"),
    "misaligned": ("lw t0, 1(a0)", "^misaligned load"),
    "null_store": ("sw zero, 0(zero)", "^store access fault of address 0x00000000"),
    "wild_return": ("li ra, 0x1000", "^instruction access fault"),
    "own_code": ("la t0, clobbers_sp; sh zero, 0(t0)", r"^wrote . bytes? into code .*clobbers_sp\+0x"),
    "does_nothing": (
        "ret",
        r"^4 of 4 elements of `out` differ; at \[0\], expected 1, got .*; 4 left unwritten$",
    ),
}
OTHERS = {"right": "nop", "deaf": "csrci mstatus, 8; 1: j 1b", "moves_traps": "csrw mtvec, zero"}
COPY_BODY = "".join(f"lw t0, {at}(a0); sw t0, {at}(a1)\n" for at in (0, 4, 8, 12)) + "ret\n"


def assembly(**starts):
    return "".join(f".globl {name}\n{name}: {start}\n{COPY_BODY}" for name, start in starts.items())


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    path = tmp_path_factory.mktemp("sources") / "mistakes.s"
    path.write_text(assembly(**{name: start for name, (start, _) in MISTAKES.items()}, **OTHERS))
    return path


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    target = virtual_target({"cache": "zicbom"}, {"cache": "zicbom"})
    with session_on(tmp_path_factory.mktemp("virtual"), target) as session:
        yield session


@pytest.fixture(scope="module")
def qemu(tmp_path_factory):
    with session_on(tmp_path_factory.mktemp("qemu"), qemu_target(32)) as session:
        yield session


def front(session):
    return BoardUnderTest(session, "test", strict=True)


def copy(session, source, function, **options):
    return front(session).run_kernel(source, function, COPY, lambda x: x, max_instructions=200_000, **options)


def problems(session, call, *arguments, **options):
    with pytest.raises(pytest.fail.Exception):
        call(*arguments, **options)
    result = session.run.results[-1]
    assert (result.verdict, result.bench_error) == (Verdict.FAIL, None)
    return result.cases.failures[0].problems


def written(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return folder / name


def with_settings(monkeypatch, session, **settings):
    monkeypatch.setattr(session.board, "spec", session.board.spec.model_copy(update=settings))


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_and_the_board_goes_on(session, mistakes, name):
    assert re.search(MISTAKES[name][1], problems(session, copy, session, mistakes, name)[0])
    assert not copy(session, mistakes, "right").result.recoveries


@pytest.mark.parametrize("name", ["clobbers_sp", "word_past", "deep_frame", "illegal", "spins", "misaligned"])
def test_a_mistake_is_named_on_qemu(qemu, mistakes, name):
    assert re.search(MISTAKES[name][1], problems(qemu, copy, qemu, mistakes, name)[0])
    assert not copy(qemu, mistakes, "right").result.recoveries


def test_counts_are_those_of_the_listing(session, qemu, mistakes):
    run, emulated = copy(session, mistakes, "right"), copy(qemu, mistakes, "right")
    assert run.instructions == emulated.instructions == 1 + 8 + 1
    assert run.cycles == 1 + 4 * (2 + 1) + 2 + 4
    assert run.result.name == "mistakes.s:right(x=[4], out=[4])"
    (case,) = run.result.cases
    assert (case.output, case.cpu) == ([1, 2, 3, 4], case.golden_cpu)
    assert emulated.result.not_checked == ["cycles: the board names no cpu_model"]


def test_a_kernel_that_takes_the_board_down_fails_and_the_board_is_brought_back(
    session, mistakes, monkeypatch
):
    copy(session, mistakes, "right")
    monkeypatch.setattr(
        session.board.strategy, "spec", session.board.spec.model_copy(update={"reply_timeout": 1})
    )
    session.board.strategy.runner.session.timeout = 1
    assert problems(session, copy, session, mistakes, "deaf")[0].startswith("never returned")
    assert session.run.results[-1].recoveries
    monkeypatch.undo()
    session.board.strategy.resynchronize()
    copy(session, mistakes, "moves_traps")
    assert problems(session, copy, session, mistakes, "illegal")[0].startswith("illegal instruction")
    assert not session.run.results[-1].recoveries


def test_a_write_of_the_guards_own_value_is_seen(session, tmp_path):
    source = written(tmp_path, "peek.c", "int peek(char *out) { out[0] = 1; return out[1]; }")
    arguments, expected = {"out": Out(1, np.int8)}, {"out": 1, "return": 0}
    problems(
        session, front(session).run_kernel, source, "peek", arguments, lambda: expected, returns=np.uint8
    )
    guard = next(iter(session.run.results[-1].cases)).output[1]
    source = written(tmp_path, "poke.c", f"void poke(char *out) {{ out[0] = 1; out[1] = {guard}; }}")
    found = problems(session, front(session).run_kernel, source, "poke", arguments, lambda: 1)
    assert found[0].startswith("wrote 1 byte past `out`")


def test_a_board_that_counts_or_computes_otherwise_fails(session, mistakes, monkeypatch):
    call, write = session.board.call, session.board.write

    def miscounting(*arguments, **options):
        words = np.frombuffer(call(*arguments, **options), np.uint32).copy()
        words[[33, 35]] += 1
        return words.tobytes()

    def flipping(*arguments, writes, **options):
        reply = call(*arguments, writes=writes, **options)
        address, data = writes[0]
        write(address + session.board.read(address, len(data)).rindex(X.tobytes()), b"\x11")
        return reply

    monkeypatch.setattr(session.board, "call", miscounting)
    instructions, cycles = problems(session, copy, session, mistakes, "right")
    assert instructions.startswith("retired instructions: 11, expected 10")
    assert cycles.startswith("cycles: 20, expected 19")
    monkeypatch.setattr(session.board, "call", flipping)
    assert problems(session, copy, session, mistakes, "right") == [
        "1 of 4 elements of `out` differ; at [0], expected 1, got 17",
        "the same image is right on the simulator: suspect the board",
    ]


def test_an_extension_counts_only_if_the_board_states_it(qemu, tmp_path, monkeypatch):
    source = written(tmp_path, "float.s", assembly(counts="li t0, 0x2000; csrs mstatus, t0; fmv.w.x ft0, a0"))
    flags = ["-march=rv32imafc_zicsr"]
    assert problems(qemu, copy, qemu, source, "counts", flags=flags)[0].startswith("illegal instruction")
    with_settings(monkeypatch, qemu, march="rv32imafc_zicsr")
    assert "the simulator lacks part of" in copy(qemu, source, "counts").result.not_checked[0]


def test_every_kind_of_argument(session, tmp_path):
    source = written(
        tmp_path,
        "all.c",
        """
        struct inner { float gain; short *sums; };
        struct outer { void *nothing; struct inner *inner; };
        static int calls = 5, zero;
        long long all(int a, int b, int c, int d, int e, unsigned f, float g, char *work,
                      struct outer *outer, const double *x, float *out, int last) {
            int unused;
            work[99] = 1;
            for (int i = 0; i < 6; ++i) out[i] = x[i] * g / outer->inner->gain, outer->inner->sums[i] += last;
            return (long long)(a + b + c + d + e + calls++ + zero++ + !outer->nothing) * f;
        }""",
    )
    x = np.arange(6.0).reshape(3, 2).T.astype(">f8")
    inner = Block(gain=np.float32(3), sums=InOut(np.arange(6, dtype=np.int16)))
    arguments = {"a": -100, "b": np.int64(2), "c": np.int8(-3), "d": True, "e": 0, "f": 2**32 - 1}
    arguments |= {"g": np.float32(0.1), "work": Scratch(100), "outer": Block(nothing=None, inner=inner)}
    arguments |= {"x": x, "out": Out((2, 3), np.float32, tolerance=1e-6), "last": -7}

    def reference(x, sums, f, **_):
        sums -= 7
        return {"out": x / 30, "sums": sums, "return": -94 * f}

    for _ in range(2):
        run = front(session).run_kernel(source, "all", arguments, reference, returns=np.int64)
        assert run.outputs["sums"].tolist() == [-7, -6, -5, -4, -3, -2]
        assert run.outputs["return"] == -94 * (2**32 - 1)


@pytest.mark.parametrize(
    ("dtype", "expected", "tolerance"), [(np.int8, 0, 5), (np.float32, 0, 1e9), (np.float32, np.nan, 0)]
)
def test_no_tolerance_lets_an_unwritten_output_pass(session, mistakes, dtype, expected, tolerance):
    arguments = {"out": Out(1, dtype, tolerance=tolerance)}
    found = problems(
        session, front(session).run_kernel, mistakes, "does_nothing", arguments, lambda: expected
    )
    assert found[0].endswith("1 left unwritten")
    assert json.dumps(session.run.results[-1].cases.failures[0].output, allow_nan=False)


def test_an_integer_tolerance_is_inclusive_and_does_not_wrap(session, mistakes):
    x = np.array([2**31 - 1, -5, 0, 1], np.int32)
    call = (mistakes, "right", {"x": x, "out": Out(4, np.int32, tolerance=2)})
    front(session).run_kernel(*call, lambda: [2**31 - 3, -3, -2, -1])
    assert (
        problems(session, front(session).run_kernel, *call, lambda: [-(2**31), -2, 0, 1])[0][:6] == "2 of 4"
    )


def test_a_change_in_any_included_file_is_built(session, tmp_path):
    folder = tmp_path / "my kernels"
    written(tmp_path, "shared/one.h", '#include "part.c"\n')
    sources = [
        written(
            folder, "sum.c", "\ufeff#include <one.h>\r\nint sum(void) { return part() + other() + N; }\r\n"
        ),
        written(folder, "other.s", '\ufeff.globl other\r\n.include "body.inc"'),
    ]
    written(folder, "body.inc", 'other: lbu a0, 1f\nli t0, TENS\nadd a0, a0, t0\nret\n1: .incbin "../byte"\n')
    (folder / "body.inc").write_text('.include "tens.inc"\n' + (folder / "body.inc").read_text())
    for hundreds, tens, ones in [(100, 10, 1), (200, 10, 1), (200, 20, 1), (200, 20, 2)]:
        written(tmp_path, "shared/part.c", f"int part(void) {{ return {hundreds}; }}\n")
        written(folder, "tens.inc", f".equ TENS, {tens}\n")
        (tmp_path / "byte").write_bytes(bytes([ones]))
        total = 1000 + hundreds + tens + ones
        flags = ["-I../shared", "-DN=1000", "-flto"]
        run = front(session).run_kernel(sources, "sum", {}, lambda t=total: t, returns=np.int32, flags=flags)
        assert run.outputs["return"] == total


@pytest.mark.parametrize(
    ("text", "function", "options", "message"),
    [
        ("void f(void) {\n oops }", "f", {}, r"does not build:(.|\n)*k\.c:2:.*oops"),
        ('#include "absent.h"', "f", {}, r"absent\.h: No such file"),
        ("void g(void); void f(void) { g(); }", "f", {}, "undefined reference to `g'"),
        ("static void f(void) {}", "f", {}, "there is no function 'f'"),
        ("void *memcpy();", "memcpy", {}, "there is no function 'memcpy'"),
        ("", "f,--version", {}, "must be a C identifier"),
        ("", "f", {"flags": ["-o/tmp/x"]}, "a flag is one word"),
        ("const int f_layout = 2; void f(void) {}", "f", {"layout": 1}, "of layout 1, and f_layout is 2"),
        ("const int f_layout = 2; void f(void) {}", "f", {}, "of layout none, and f_layout is 2"),
        ("void f(void) {}", "f", {"layout": 1}, "f_layout is not defined"),
        ("void f(void) {}", "f", {"stack_bytes": 1 << 30}, "layout.module has"),
        ("void f(void) {}", "f", {"stack_bytes": -1}, "stack_bytes is a whole number"),
        (None, "f", {}, r"k\.c: No such file"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_result(session, tmp_path, text, function, options, message):
    source = tmp_path / "k.c" if text is None else written(tmp_path, "k.c", text)
    before = len(session.run.results)
    with pytest.raises(InputError, match=message):
        copy(session, source, function, **options)
    assert len(session.run.results) == before


def test_the_q16_suite_on_qemu_retires_the_simulators_instructions(qemu):
    before = len(qemu.run.results)
    for test, shapes in [
        (suite.test_fwht, suite.TRANSFORMS),
        (suite.test_fwht_inverse, suite.TRANSFORMS),
        (suite.test_conv_direct, suite.DIRECT_SHAPES),
        (suite.test_conv_winograd, suite.WINOGRAD_SHAPES),
        (suite.test_spmm, suite.SPARSE_SHAPES),
    ]:
        assert len(set(shapes)) >= 10
        for shape in shapes:
            test(front(qemu), shape)
    cases = [case for result in qemu.run.results[before:] for case in result.cases]
    assert len({case.name for case in cases}) == 50
    assert all(case.cpu["instructions"] == case.golden_cpu["instructions"] > 0 for case in cases)


@pytest.mark.parametrize(
    ("test", "shape", "file", "right", "wrong"),
    [
        (suite.test_fwht_inverse, suite.TRANSFORMS[-1], "fwht.S", "sra ", "srl "),
        (suite.test_spmm, suite.SPARSE_SHAPES[-1], "spmm.S", "beq ENTRY, END, .Lstore", ""),
        (suite.test_conv_direct, suite.DIRECT_SHAPES[-1], "conv_direct.c", ">> 16", "/ 65536"),
        (suite.test_conv_winograd, suite.WINOGRAD_SHAPES[-1], "conv_winograd.c", "(int64_t)", ""),
    ],
)
def test_the_q16_suite_catches_a_slip(session, tmp_path, monkeypatch, test, shape, file, right, wrong):
    folder = shutil.copytree(suite.KERNELS, tmp_path / "kernels")
    written(folder, file, (folder / file).read_text().replace(right, wrong))
    monkeypatch.setattr(suite, "KERNELS", folder)
    assert problems(session, test, front(session), shape)


def test_the_examples_in_the_docs_pass_where_they_apply(tmp_path):
    example = ROOT / "examples" / "kernels" / "test_own_kernels.py"
    page = (ROOT / "docs" / "how-to" / "kernels.md").read_text()
    for path in (example, example.with_name("scale.c")):
        assert all(part.strip() in page for part in path.read_text().split("\n\n\n"))
    bench = write_bench(tmp_path, virtual=virtual_target(), qemu=qemu_target(32))
    command = [sys.executable, "-m", "pytest", "--lg-env", bench, example, "-p", "no:cacheprovider"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout
    assert "3 passed, 1 deselected" in done.stdout
    assert "MACs per cycle" in done.stdout


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "k.c",
            r'int f(void) { int v; __asm__("lbu %0,1f;j 2f;1:.incbin \"FILE\";2:" : "=r"(v)); return v; }',
        ),
        ("k.s", '.globl f; f: lbu a0, 1f; ret; 1: .incbin "FILE"'),
    ],
)
def test_a_change_in_what_only_the_assembler_finds_is_built(session, tmp_path, name, text, absolute):
    table = tmp_path / "my tables" / "a $ #.bin"
    source = written(table.parent, name, text.replace("FILE", str(table) if absolute else table.name))
    for value in (1, 2):
        table.write_bytes(bytes([value] * 4))
        run = front(session).run_kernel(source, "f", {}, lambda v=value: v, returns=np.int32)
        assert run.outputs["return"] == value
