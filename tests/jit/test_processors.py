"""The tiles of other processors. LLVM makes a vector of any width out of those that it has."""

import os
from pathlib import Path

import pytest

TESTS = f"""
import pytest
options = "-qx", "-p", "no:cacheprovider", "-k", "tiles_of or vectors_of"
code = pytest.main([{str(Path(__file__).with_name("test_shapes.py"))!r}, *options])
assert code == 0
"""
SHAPED = """
from minnn.backends.jit import llvm, tiles
llvm.VECTOR_BYTES, tiles.WIDEST = int(os.environ["BYTES"]), int(os.environ["WIDEST"])
"""
ASSEMBLE = """
from minnn.backends import runtime_for
x, weight = (minnn.Tensor(np.ones(shape), device="jit", requires_grad=True)
             for shape in [(70, 3, 9, 9), (8, 3, 3, 3)])
with runtime_for("jit").recording(execute=False) as launches:
    y = minnn.max_pool2d(minnn.tanh(minnn.conv2d(x, weight)), 2)
    y.backward(y)
llvm.binding.initialize_all_targets(), llvm.binding.initialize_all_asmprinters()
target = llvm.binding.Target.from_triple(os.environ["TRIPLE"])
machine = target.create_target_machine(os.environ["CPU"], opt=3)
machine.emit_object = lambda module: machine.emit_assembly(module).encode()
llvm._machine = lambda: machine

from minnn.backends.jit import kernel, team
kernels = {team.lead: [np.zeros(1, np.int64), 0, 0]}
for launch in launches:
    *given, plan = launch.arguments
    kernels[plan.kernel] = [*given, *plan.settings]
for each, arguments in kernels.items():
    compiled = each.compile(tuple(map(kernel._type_of, arguments)))
    print("KERNEL", each.py_func.__name__, llvm.machine_code(compiled, "entry").decode())
"""
EVERYTHING = "MINNN_TEST_EVERYTHING" in os.environ


def test_a_processor_with_the_narrowest_vectors_and_no_extensions(run):
    program = "from minnn.backends.jit import llvm; assert llvm.VECTOR_BYTES == 16" + TESTS
    assert " passed" in run(program, NUMBA_CPU_NAME="generic")[0]


if EVERYTHING:

    @pytest.mark.parametrize(("size", "widest"), [(16, 4), (32, 2), (64, 4)])
    def test_the_tiles_of_neon_avx2_and_avx512(run, tmp_path, size, widest):
        assert " passed" in run(SHAPED + TESTS, BYTES=size, WIDEST=widest, MINNN_CACHE=tmp_path)[0]


@pytest.mark.parametrize(
    ("triple", "cpu", "size", "instruction", "register"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 16, "fmla", ".4s"),
        *[("x86_64-unknown-linux-gnu", "znver4", 64, "vfmadd", "%zmm")] * EVERYTHING,
    ],
)
def test_kernels_compile_for_another_processor(run, triple, cpu, size, instruction, register):
    out, _ = run(SHAPED + ASSEMBLE, BYTES=size, WIDEST=4, TRIPLE=triple, CPU=cpu)
    code = {text.split()[0]: text.splitlines() for text in out.split("KERNEL")[1:]}
    assert {"lead", "max_of_window", "to_winners", "tanh_kernel"} < set(code)
    for name in ("outer_products", "dot_products"):  # each of a tile's 6 x 4 vectors has its own
        assert sum(instruction in line and register in line for line in code[name]) >= 24
