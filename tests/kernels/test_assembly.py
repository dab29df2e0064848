"""The instructions that ARM gets. LLVM can write them on any machine, from a kernel that was made for no CPU."""

import re

from support import python

COMPILE = """
from llvmlite import binding
from streamvec.kernels import compiler, sampling

compiler.cache_folder = lambda name: None  # Numba keeps no LLVM code for a kernel that comes from its cache
from streamvec.kernels.cbow import _train

binding.initialize_all_targets()
binding.initialize_all_asmprinters()
arm = binding.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(cpu="neoverse-n1", opt=3)
module = binding.parse_assembly(_train.inspect_llvm(_train.signatures[0]))
module.triple, module.data_layout = arm.triple, str(arm.target_data)
print(arm.emit_assembly(module))
"""
MULTIPLY_ADD = re.compile(r"\bfml[as]\s+v\d+\.4s")


def test_the_inner_loops_use_neon():
    """The loop that updates the negatives has 32 multiply-adds, and the one that scores them as many."""
    assembly = python(COMPILE, env={"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""})
    sizes = [len(MULTIPLY_ADD.findall(block)) for block in re.split(r"(?m)^\.LBB\w+:", assembly)]
    assert sum(size >= 32 for size in sizes) >= 2
