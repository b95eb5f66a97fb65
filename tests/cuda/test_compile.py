"""Every kernel compiles and assembles for a real GPU, with no GPU at hand.

Launches are recorded on "sim" without being run, so what is compiled is what minnn would launch.
They take numba-cuda's own route: LTO-IR from NVVM, then machine code from nvJitLink.
"""

import ast
import inspect
import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from op_table import exercise_every_op

import minnn
from minnn import Tensor, nn, optim
from minnn.backends import cuda as backend
from minnn.backends import driver, runtime_for
from minnn.backends.cuda.language import cuda
from minnn.backends.driver import probe
from minnn.backends.runtime.array import DeviceArray
from minnn.backends.runtime.trace import TEMPLATES

if getattr(cuda, "implementation", None) != "NVIDIA":
    pytest.skip('needs the CUDA compiler: pip install ".[cuda13]"', allow_module_level=True)

from cuda.bindings import nvjitlink

ARCHITECTURES = ("sm_75", "sm_90")
TILED = ("shared_tiles", "register_tiles", "implicit_product")
TRIGONOMETRY = ("sin", "cos", "tan")
SIM = runtime_for("sim")


class Signature(NamedTuple):
    kernel: object
    types: tuple

    @property
    def name(self):
        return self.kernel.py_func.__name__

    @property
    def is_float64(self):
        return any(str(getattr(each, "dtype", each)) == "float64" for each in self.types)

    @property
    def source(self):
        return self.kernel.py_func.__globals__.get("formula", self.kernel)

    def __repr__(self):
        return f"{self.name}{self.types}"


def numba_type(argument):
    """The type that "cuda" would compile for."""
    is_array = isinstance(argument, DeviceArray)
    return driver.numba_type(driver.type_of(argument) if is_array else argument.dtype)


@cache
def recorded(work, *arguments):
    with SIM.recording(execute=False) as launches, np.errstate(all="ignore"):
        work(*arguments)
    signatures = (Signature(x.kernel, tuple(map(numba_type, x.arguments))) for x in launches)
    # To save time, float64 gets one layout of each kernel and formula; float32 gets them all.
    return list({(x.source if x.is_float64 else x): x for x in signatures}.values())


def link(kind, code, output, *options):
    """What nvJitLink makes of the code, and its log."""
    handle = nvjitlink.create(len(options), options)

    def fetch(what):
        data = bytearray(getattr(nvjitlink, f"get_{what}_size")(handle))
        getattr(nvjitlink, f"get_{what}")(handle, data)
        return bytes(data)

    try:
        nvjitlink.add_data(handle, kind, code, len(code), "kernel")
        nvjitlink.complete(handle)
        return fetch(output), fetch("info_log").decode()
    finally:
        nvjitlink.destroy(handle)


class Binary(NamedTuple):
    ptx: str
    registers: int
    stack: int  # the bytes of the stack frame and of spills
    parameter_bytes: int


@cache
def compiled(signature):
    oldest = SimpleNamespace(compute_capability=(7, 5))
    with mock.patch.object(cuda.dispatcher, "get_current_device", return_value=oldest):
        code, _ = cuda.compile(
            signature.kernel.py_func, signature.types,
            device=False, abi="numba", cc=oldest.compute_capability, output="ltoir",
        )  # fmt: skip
    kinds, binaries = nvjitlink.InputType, []
    for architecture in ARCHITECTURES:
        target = f"-arch={architecture}"
        ptx, _ = link(kinds.LTOIR, code, "linked_ptx", target, "-lto", "-ptx")
        options = target, "-Xptxas=-v", "-verbose", "-no-cache"
        cubin, log = link(kinds.PTX, ptx, "linked_cubin", *options)
        assert cubin.startswith(b"\x7fELF")
        entry = re.search(r"\.entry [^(]+\(([^)]*)\)", ptx.decode())[1]
        widths = [int(bits) for bits in re.findall(r"\.param \.[a-z](\d+)", entry)]
        registers = max(map(int, re.findall(r"(\d+) registers", log)))
        stack = max(map(int, re.findall(r"(\d+) bytes (?:stack|spill)", log)))
        binaries.append(Binary(ptx.decode(), registers, stack, 8 * len(widths)))  # padded, at most
    return binaries


def faults(signature):
    found = set()
    for binary in compiled(signature):
        if ".f64" in binary.ptx and not signature.is_float64:
            found.add("float64 instructions")
        if not 0 < binary.parameter_bytes <= 4096:
            found.add("parameters over 4 KB")
        if binary.stack and signature.name in TILED:
            found.add("a stack frame or spills")
    return found


# What is recorded


def tensor(*shape, dtype="float32"):
    return minnn.zeros(shape, dtype=dtype, device="sim")


def train(model, optimizer, x, loss=minnn.cross_entropy):
    """Enough steps for ``fit`` to record one, which reads its settings from device memory."""
    model.to_device("sim")
    labels = tensor(len(x), dtype="int64")
    with mock.patch.multiple(SIM, _run=lambda launch: None, _read=lambda values, _: values.fill(0)):
        minnn.fit(
            model, x, labels,
            loss=loss, optimizer=optimizer, epochs=1, batch_size=128, progress=False,
        )  # fmt: skip
        minnn.evaluate(model, x, labels)


def default_training():
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9, nesterov=True)
    train(model, optimizer, tensor(4 * 128 + 96, 1, 28, 28))


def layers():
    model = nn.Sequential(
        nn.BatchNorm2d(1), nn.LocalResponseNorm(3), nn.AvgPool2d(2), nn.Tanh(), nn.Flatten(),
        nn.Dropout(), nn.Linear(16, 10), nn.BatchNorm1d(10), nn.Sigmoid(), nn.LogSoftmax(),
    )  # fmt: skip
    train(model, optim.Adam(model.parameters()), tensor(4 * 128, 1, 8, 8), minnn.nll_loss)


def optimizers():
    for dtype, count, make in [
        ("float32", 1, lambda p: optim.SGD(p, 0.1)),
        ("float32", 1, lambda p: optim.SGD(p, 0.1, 0.9, weight_decay=0.1)),
        ("float64", 1, lambda p: optim.SGD(p, 0.1, 0.9, nesterov=True)),
        ("float64", 1, optim.Adam),
        ("float32", 1, lambda p: optim.Adam(p, weight_decay=0.1)),
    ]:
        parameters = [Tensor([1, 2], dtype, "sim", requires_grad=True) for _ in range(count)]
        sum(parameter.sum() for parameter in parameters).backward()
        make(parameters).step()


def rungs():
    square = SIM.empty((130, 130), np.dtype("float32"))
    for each in (1, 4, 8):
        for a, b in [(square, square.T), (square, square), (square.T, square)]:  # a Linear's three
            backend.matmul(a, b, rung=(each, 2))


def other_types():
    SIM.launch(probe, 1, 1, SIM.empty((1,), np.dtype("int64")))
    whole = tensor(3, 300, dtype="int64")
    (whole @ whole.T, whole.sum(), whole.max(axis=0), whole**2, whole / 2, abs(-whole))
    for dtype in ("bool", "uint8", "int8", "int32"):
        tensor(3, dtype=dtype).astype("float32").astype(dtype)


def traceable(dtype):
    """Every NumPy function that a user's formula may call."""
    x, whole = (SIM.empty((3,), np.dtype(kind)) for kind in (dtype, "int64"))
    functions = [getattr(np, name) for name in TEMPLATES if name not in TRIGONOMETRY]
    on_floats = [f for f in functions if any(loop[0] == "f" for loop in f.types)]
    backend.map(lambda x, y: sum(f(*(x, y)[: f.nin]) * x for f in on_floats), x, x)
    backend.map(lambda x: np.where(x > 0.1, x**3, np.clip(x, -1, 1) ** -2) + np.ones_like(x), x)
    on_integers = [f for f in functions if f not in on_floats]
    backend.map(lambda x, y: sum(f(*(x, y)[: f.nin]) for f in on_integers), whole, whole)


WORK = {
    "ops in float32": (exercise_every_op, "sim", "float32"),
    "ops in float64": (exercise_every_op, "sim", "float64"),
    "minnn train": (default_training,),
    "layers": (layers,),
    "optimizers": (optimizers,),
    "rungs": (rungs,),
    "other types": (other_types,),
    "formulas in float32": (traceable, "float32"),
    "formulas in float64": (traceable, "float64"),
}


@pytest.mark.parametrize("work", WORK)
def test_kernels_compile_and_assemble_cleanly(work):
    signatures = recorded(*WORK[work])
    assert signatures
    assert {each: found for each in signatures if (found := faults(each))} == {}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_trigonometry_has_no_float64_but_what_nvidias_library_brings(dtype):
    """Its float32 sine makes one float64 product, on the branch that reduces huge angles."""
    x = SIM.empty((3,), np.dtype(dtype))
    formula = lambda x: sum(getattr(np, name)(x) for name in TRIGONOMETRY)  # noqa: E731
    (signature,) = recorded(lambda: backend.map(formula, x))
    for binary in compiled(signature):
        used = set(re.findall(r"\w[\w.]*\.f64[\w.]*", binary.ptx))
        assert (used <= {"cvt.rn.f64.s64", "mul.f64", "cvt.rn.f32.f64"}) == (dtype == "float32")


def test_no_kernel_or_device_function_is_missed():
    def place(function):
        return Path(function.__code__.co_filename).resolve(), function.__name__

    reached, waiting = set(), [each.kernel for work in WORK.values() for each in recorded(*work)]
    while waiting:
        function = waiting.pop().py_func
        reached.add(place(function))
        names = inspect.getclosurevars(function)
        waiting += [x for x in (names.globals | names.nonlocals).values() if hasattr(x, "py_func")]
    written = {
        (file.resolve(), node.name)
        for file in Path(minnn.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef)
        and any("cuda.jit" in ast.unparse(each) for each in node.decorator_list)
    }
    assert place(probe.py_func) in written
    assert written - reached == set()


def test_register_tiles_leave_room_for_two_blocks_and_never_divide_in_64_bits():
    signatures = [*recorded(*WORK["rungs"]), *recorded(*WORK["ops in float32"])]
    tiled = [each for each in signatures if each.name in TILED[1:]]
    assert {each.name for each in tiled} == set(TILED[1:])
    for signature in tiled:
        for binary in compiled(signature):
            assert binary.registers * 256 * 2 <= 65_536, signature
            assert not re.search(r"(div|rem)\.[su]64", binary.ptx), signature


def test_the_default_training_needs_few_signatures():
    assert len(recorded(*WORK["minnn train"])) <= 30


def test_the_checks_notice_wasteful_kernels():
    @cuda.jit
    def register_tiles(out):
        totals = cuda.local.array(64, out.dtype)
        for i in range(out.size):
            totals[i] = out[i] * 0.1
        out[0] = totals[cuda.threadIdx.x]

    vector = numba_type(SIM.empty((3,), np.dtype("float32")))
    found = faults(Signature(register_tiles, (vector,)))
    assert found == {"float64 instructions", "a stack frame or spills"}
