import copy
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given

from nprim_models.core import simd
from rigs import rngs

# In a process of its own, since LLVM aborts on what it cannot compile.
CROSS_COMPILE = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1]).create_target_machine(cpu=sys.argv[2])
print(machine.emit_assembly(llvm.parse_assembly(sys.stdin.read())))
"""


@numba.njit
def everything(numbers):
    a, b, out = simd.load(numbers, (0, 0)), simd.load(numbers, (1, 0)), np.zeros((8, 16), np.float32)
    flags = (a < b) & (a >= -1) | (b > 2) & (a <= 0)
    simd.save(out, (0, 0), (a + b) * (a - 1) / b)
    simd.save(out, (1, 0), simd.fma(a, b, 0.5))
    simd.save(out, (2, 0), simd.root(simd.absolute(a)))
    simd.save(out, (3, 0), simd.where(flags, simd.minimum(a, 0), simd.maximum(simd.floor(a), b)))
    simd.save(out, (4, 0), simd.gather(numbers, (1, 0), simd.floor(simd.absolute(a))))
    simd.save(out, (6, 0), simd.broadcast(simd.smallest(a)))
    out[7, 0], out[7, 1] = simd.bits(flags), simd.count_of(flags)
    return out


@given(rngs)
def test_vectors_compute_what_numpy_does(rng):
    a, b = numbers = rng.uniform(-4, 4, (2, 16)).astype(np.float32)
    flags, expected = (a < b) & (a >= -1) | (b > 2) & (a <= 0), np.zeros((8, 16), np.float32)
    expected[:3] = (a + b) * (a - 1) / b, a.astype(float) * b + 0.5, np.sqrt(np.abs(a))
    expected[3] = np.where(flags, np.minimum(a, 0), np.maximum(np.floor(a), b))
    expected[4], expected[6] = b[np.abs(a).astype(int)], a.min()
    expected[7, :2] = flags @ 2 ** np.arange(16), flags.sum()
    np.testing.assert_array_equal(everything(numbers), expected)


@pytest.mark.parametrize(
    ("triple", "processor", "instruction"),
    [("aarch64-linux-gnu", "cortex-a78", "fmla"), ("x86_64-linux-gnu", "haswell", "vfmadd")],
    ids=["jetson", "avx2"],
)
def test_vectors_compile_for_other_processors(triple, processor, instruction):
    everything(np.ones((2, 16), np.float32))
    code = re.sub(r"target (triple|datalayout).*", "", everything.inspect_llvm(everything.signatures[0]))
    code = code.replace("@llvm.x86.", "@host.")  # Numba's reference counts, as already lowered for this machine
    command = [sys.executable, "-c", CROSS_COMPILE, triple, processor]
    assert instruction in subprocess.check_output(command, input=code, text=True)


def test_the_kernels_give_what_their_plain_versions_do_on_the_inputs_of_a_flight(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/studies")
    study = import_module("simd_speed")

    def result_of(kernel, arguments):
        changed, *_ = arguments = copy.deepcopy(arguments)
        return getattr(changed, "points", changed) if (result := kernel(*arguments)) is None else result

    for name, calls in study.record().items():
        assert len(calls) > 3, name
        for arguments in calls:
            vectorised, plain = (result_of(kernel, arguments) for kernel in study.KERNELS[name][-1])
            np.testing.assert_array_equal(vectorised, plain, err_msg=name)
