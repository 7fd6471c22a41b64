"""Experiments find how a function wants to be called."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import mnisttrain as mt
import numba
import numpy as np
import pytest

SHAPES = "5x7x9,17x3x4:TN"


def convention(gemm, **flags):
    verdict = mt.check(gemm, shapes=SHAPES, **flags)
    assert verdict.passed, verdict
    return verdict.convention


def flat(a, b, c, rows, inner, columns):
    c[...] = a.reshape(rows, inner) @ b.reshape(inner, columns)


def fills_the_third(data):
    a, b, c = data
    c[...] = a @ b


def on_lists(a, b):
    columns = list(zip(*b, strict=True)) if b else []
    return [[sum(map(float.__mul__, row, column)) for column in columns] for row in a]


def dense(a, b):
    assert a.flags.c_contiguous and b.flags.c_contiguous
    return a @ b


class Layer:
    def forward(self, a, b):
        return a @ b

    def __call__(self, *arguments):
        return self.forward(*arguments)


FORMS = {
    "(a, b) on numpy arrays, as views": np.matmul,
    "(a, b) on numpy arrays, as dense rows": dense,
    "(a, b, c, m, k, n)": flat,
    "(a, b, n, m, k)": lambda a, b, x, y, z: a.reshape(y, z) @ b.reshape(z, x),
    "((a, b))": lambda data: np.matmul(*data),
    "((a, b, c))": fills_the_third,
    "(c, a, b)": lambda c, a, b: np.matmul(a, b, out=c),
    "on double numpy": numba.njit("f8[:, :](f8[:, :], f8[:, :])")(
        lambda a, b: (np.expand_dims(a.copy(), 2) * b).sum(1)
    ),
    "on lists": on_lists,
    "Layer(a, b) on": Layer,
    "Layer(a, b) on numpy": Layer(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_found_and_trains(form, works):
    function = mt.kernel(FORMS[form], device="cpu")
    assert form in works(function).events[0]["convention"]


def test_a_result_in_half_gets_operands_in_half(works):
    def in_half(a, b):
        return (a.astype(np.float32) @ b).astype(np.float16)

    assert works(in_half, precision="bf16").events[0]["element"] == "half"
    assert mt.check(in_half, shapes=SHAPES).passed
    assert not mt.check(mt.kernel(in_half, element="float"), shapes=SHAPES).passed


def test_what_is_stated_is_not_second_guessed():
    assert "as dense rows" in convention(mt.kernel(np.matmul, views=False))
    assert "(b, a)" in convention(mt.kernel(lambda b, a: a @ b, signature="b, a"))
    with pytest.raises(AttributeError, match="reshape"):
        mt.check(mt.kernel(flat, signature="m,b,c,a,n,k", device="cpu"))
    for statement, cause in (
        ({"signature": "a,x"}, "signature lists"),
        ({"element": "int"}, "element is one of"),
        ({"arrays": "numpy", "device": "cuda"}, "no numpy arrays on cuda"),
        ({"precision": "fp8"}, "precision takes"),
        ({"pad": 0}, "pad takes"),
    ):
        with pytest.raises(ValueError, match=cause):
            mt.check(mt.kernel(np.matmul, **statement))
    with pytest.raises(TypeError, match=r"must take \(a, b\)"):
        mt.check(lambda a, b, c, d: None)


def test_a_wrong_function_is_diagnosed_under_its_nearest_reading():
    def drops_a_term(a, b, c, m, k, n):
        c[:m, :n] = a[:m, : k - 1] @ b[: k - 1, :n]

    verdict = mt.check(mt.kernel(drops_a_term, device="cpu"), shapes="9x8x7")
    assert (verdict.diagnosis, verdict.retry) == ("missing_k", None)
    assert "(a, b, c, m, k, n) on numpy" in verdict.event["convention"]


def test_the_exception_is_that_of_the_reading_that_came_furthest():
    def wants_lists(a, b):
        rows = a or []
        raise LookupError(len(rows))

    with pytest.raises(LookupError) as raised:
        mt.check(wants_lists)
    assert [entry.name for entry in raised.traceback[1:]] == ["wants_lists"]


def powers_of_two(a, b):
    assert all(size & (size - 1) == 0 for size in a.shape + b.shape)
    return a @ b


def adds(a, b, c):
    c += a @ b


def rounds(a, b):
    return (a.view(np.uint32) & 0xFFFFF000).view(np.float32) @ b


@pytest.mark.parametrize("function", [powers_of_two, adds, rounds])
def test_a_retry_passes_and_trains_and_every_suggestion_runs(function, small):
    verdict = mt.check(function, shapes=SHAPES)
    assert not verdict.passed
    assert mt.check(verdict.retry, shapes=SHAPES).passed
    assert mt.train(verdict.retry, **small).summary["test_accuracy"] > 0.8
    lines = dict(line.strip().partition(": ")[::2] for line in repr(verdict).splitlines())
    assert eval(lines["This passes"]).passed
    assert eval(lines["To run that case again"].replace("mt.check", "outcome_of")) != "passed"


def test_a_function_for_squares_fails_and_gets_a_retry(small):
    def halves(a, b):
        assert a.shape == b.shape and len(a) & (len(a) - 1) == 0
        return a @ b

    verdict = mt.check(halves, shapes=SHAPES)
    assert (verdict.passed, verdict.retry.square, verdict.retry.pad) == (False, True, "pow2")
    assert mt.train(verdict.retry, **small).summary["test_accuracy"] > 0.8


def outcome_of(*arguments, **keywords):
    return mt.check(*arguments, **keywords).outcome


def test_a_suggestion_leaves_a_gap_for_a_function_without_a_name():
    verdict = mt.check(lambda a, b: a[:, :-1] @ b[:-1], shapes="9x9x9")
    assert "again: mt.check(..., shapes='1x1x1')" in verdict.event["explanation"]


def test_the_retry_of_a_file_trains(tmp_path, small):
    (tmp_path / "adds.py").write_text("def matmul(a, b, c): c += a @ b")
    verdict = mt.check("adds.py", shapes=SHAPES)
    assert "This passes: mt.check('adds.py', shapes=" in repr(verdict)
    assert mt.train(verdict.retry, **small).summary["test_accuracy"] > 0.8


def check_file(name):
    words = [sys.executable, "-m", "mnisttrain", "check", "--json", "--shapes", "5x7x9", "--gemm"]
    return json.loads(subprocess.run([*words, name], capture_output=True).stdout)


def test_the_words_in_a_file_do_not_decide_its_device_or_its_function(tmp_path):
    (tmp_path / "mine.py").write_text(
        'NOTE = "no cuda.jit here"\n'
        "def cdiv(x, y): return -(-x // y)\n"
        "def solve(a, b, c): c[...] = a @ b\n"
    )
    event = check_file("mine.py")
    assert event["passed"] and event["convention"].startswith("solve(a, b, c) on numpy")


@pytest.mark.parametrize("more", ["", ", m, n, k"])
def test_a_files_helpers_drop_out(tmp_path, more):
    (tmp_path / "mine.py").write_text(
        f"def cdiv(x, y): return -(-x // y)\ndef product(a, b, c{more}): c[...] = a @ b\n"
    )
    event = check_file("mine.py")
    assert event["passed"] and event["convention"].startswith("product(")


@pytest.mark.parametrize("broken", ["matmul(a, b): return a.dott(b)", "f(a, b): base(a, b)"])
def test_a_broken_matmul_does_not_pass_as_its_helper(tmp_path, broken):
    (tmp_path / "mine.py").write_text(f"def base(a, b): return a @ b\ndef {broken}")
    words = [sys.executable, "-m", "mnisttrain", "check", "--shapes", "5x7x9", "--gemm", "mine.py"]
    outcome = subprocess.run(words, capture_output=True, text=True)
    assert outcome.returncode == 1 and "FAILED" in outcome.stdout


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("def _inner(x, y): return x @ y\ndef product(x, y): return _inner(x, y)", "passed"),
        ("def product(x, y, tile): return x @ y * (tile // 16)", "passed"),
        ("import parts.mm\ndef product(x, y): return parts.mm.f(x, y)", "passed"),
        ("class Table: pass\ndef product(x: Table, y: Table): return x.cells", "not_loaded"),
        ("def product(x, y) return x @ y", "not_compiled"),
    ],
)
def test_a_files_outcome_is_true(tmp_path, source, outcome):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/mm.py").write_text("def f(a, b): return a @ b")
    (tmp_path / "mine.py").write_text(source)
    assert check_file("mine.py")["outcome"] == outcome


def test_a_folder_of_python_files_is_graded(tmp_path):
    (tmp_path / "class").mkdir()
    (tmp_path / "class/ada.py").write_text("open('junk', 'w')\ndef matmul(a, b): return a @ b")
    mt.sweep("class/", shapes=8, budget=0.01, out="out")
    assert not (tmp_path / "junk").exists()
    assert "ada,class/ada.py,passed" in (tmp_path / "out/grades.csv").read_text()


def test_an_instructors_flags_reach_a_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import mnisttrain as mt\n"
        "def asked(a, b): return a @ b\n"
        "def rough(a, b): return a @ b * 1.001\n"
        "excused = mt.kernel(rough, precision='bf16')\n"
    )
    flags = {"shapes": "4x5x6"}
    assert "asked(" in mt.check("mine.py", function="asked", **flags).event["convention"]
    assert not mt.check("mine.py", strict=True, **flags).passed
    assert mt.check("mine.py", **flags).event["precision"] == "bf16"


def test_a_file_outlives_a_reading_that_crashes(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def matmul(a, b):\n"
        "    if not a.flags.c_contiguous: os.abort()\n"
        "    return a @ b\n"
    )
    event = check_file("mine.py")
    assert event["passed"] and "dense rows" in event["convention"]


@pytest.mark.parametrize(
    ("source", "outcome"),
    [
        ("def f(a, b): return {}[1]", "crashed"),
        ("import pandas\ndef f(a, b): return pandas.DataFrame({'x': []})[1]", "crashed"),
        ("x = {}[1]", "not_loaded"),
    ],
)
def test_an_exception_in_a_file_shows_only_its_frames(tmp_path, source, outcome):
    (tmp_path / "mine.py").write_text(source)
    event = check_file("mine.py")
    assert event["outcome"] == outcome and "KeyError: 1" in event["first_failure"]
    assert re.findall(r"(\S+):\d+: `", event["explanation"]) == ["mine.py"]


def test_a_file_with_a_numba_cache_works_again_and_as_a_module(tmp_path):
    (tmp_path / "cached.py").write_text(
        "import numba\n"
        "@numba.njit(cache=True)\n"
        "def matmul(a, b, c):\n"
        "    for i in range(c.shape[0]):\n"
        "        for j in range(c.shape[1]):\n"
        "            c[i, j] = (a[i] * b[:, j]).sum()\n"
    )
    assert check_file("cached.py")["passed"] and check_file("cached.py")["passed"]
    code = "import cached, numpy as np; cached.matmul(*np.ones((3, 2, 2), 'f'))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_loading_a_file_leaves_the_arithmetic_and_the_cores_as_they_were(tmp_path):
    (tmp_path / "rude.py").write_text(
        "import ctypes, os\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "ctypes.CDLL('libm.so.6').fesetround(0x800)\n"
        "def matmul(a, b): return a @ b\n"
    )
    cores, tiny = os.sched_getaffinity(0), 2.0**-60
    rows = mt.bench([np.matmul, "rude.py"], shapes="3x4x5", budget=0.01).rows
    assert [row["event"] for row in rows] == ["gemm"] * 3  # with the library
    assert os.sched_getaffinity(0) == cores and 1 + tiny == 1


def test_threads_reach_numpy_or_the_result_says_so():
    if importlib.util.find_spec("threadpoolctl") is None:
        assert "NumPy chooses its own number of threads" in convention(np.matmul, threads=1)
        return
    import threadpoolctl

    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    def matmul(a, b):
        seen.append(counts())
        return a @ b

    seen, before = [], counts()
    assert "threadpoolctl" not in convention(matmul, threads=1)
    assert set(seen[-1]) == {1} and counts() == before


def test_numba_that_needs_dense_rows_gets_them():
    @numba.njit
    def reshapes(a, b):
        c = np.zeros((len(a), b.shape[1]))
        for i in range(len(a)):
            c[i] = (a[i].reshape(-1, 1) * b).sum(axis=0)
        return c

    assert "as dense rows" in convention(reshapes)
