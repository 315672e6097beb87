"""Run the CUDA back end on a CPU, with more checks than a GPU makes.

`kernels` runs numba-cuda kernels and needs x86-64 Linux and a C compiler. `arrays` stands in for CuPy and needs only
NumPy. A kernel passes through these files in turn:

    nvvm_ir.py     Python to NVVM IR, with a bounds check on every index
    native.py      NVVM IR to x86-64 object code, with prelude.ll in place of the GPU's own instructions
    scheduler.py   runs that code through scheduler.c, one fiber per CUDA thread

What it cannot see:

- Threads switch only at barriers and warp operations, so a `+=` that should be atomic goes unnoticed.
- The GPU's assembler fuses multiplies into adds; here they are never fused.
- An intrinsic's own pointer arithmetic is not bounds-checked, though its vector loads and stores must be aligned.
- Shifts by the full width or more, and casts of floats that do not fit the integer, give x86's results.
"""

import hashlib
from pathlib import Path


def _hash_sources():
    sources = sorted(path for path in Path(__file__).parent.iterdir() if path.suffix in {".py", ".c", ".ll"})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


FINGERPRINT = _hash_sources()
"""Changes whenever a file that takes part in compiling or running kernels does."""
