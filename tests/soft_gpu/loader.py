"""Give the software GPU its kernels. ``libcuda.c`` calls ``install`` when the driver starts.

A driver is handed machine code, which the translator cannot read. So each kernel's PTX is put
behind its machine code when it is linked, and travels with it, through a cache on disk as well.
"""

import ctypes
import hashlib
import os
import struct
import subprocess
import traceback
from functools import cache
from pathlib import Path

from soft_gpu.translate import translate

HERE = Path(__file__).parent
MARK = b"PTX for the software GPU:"
COMPILER = [
    "gcc", "-O1", "-march=native", "-ffp-contract=off", "-fno-math-errno", "-fwrapv",
    "-fno-strict-aliasing", "-w", "-shared", "-fPIC", f"-I{HERE}",
]  # fmt: skip


class Module(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("kernel", ctypes.c_void_p)]


@cache
def driver():
    return ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)  # kernels use its memory


def count(name):
    """``kernel_nanoseconds``, ``kernel_launches``, ``graph_launches`` or ``bytes_in_use``."""
    return ctypes.c_int64.in_dll(driver(), name).value


def install():
    from numba.cuda.codegen import CUDACodeLibrary

    link = CUDACodeLibrary.get_cubin

    @cache
    def link_with_ptx(library, cc=None):
        cubin = link(library, cc)
        ptx = library.get_lto_ptx(cc) if library._lto else library.get_asm_str(cc)
        machine_code = bytes(cubin.code)
        assert len(machine_code) == _length(machine_code)
        return type(cubin).from_cubin(machine_code + MARK + ptx.encode() + b"\0")

    CUDACodeLibrary.get_cubin = link_with_ptx
    hook = ctypes.c_void_p.in_dll(driver(), "load_image")
    hook.value = ctypes.cast(_load_image, ctypes.c_void_p).value


def _length(elf):
    """An ELF file ends with the later of its two tables, whose places its header gives."""
    programs, sections, *sizes = struct.unpack_from("<32x2Q6x4H", elf)
    return max(programs + sizes[0] * sizes[1], sections + sizes[2] * sizes[3])


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def _load_image(image):
    try:
        if (header := ctypes.string_at(image, 64))[:4] != b"\x7fELF":
            raise ValueError("this is not machine code")
        if not (tail := ctypes.string_at(image + _length(header))).startswith(MARK):
            raise ValueError("this kernel was not compiled on the software GPU")
        return ctypes.addressof(_module(tail.removeprefix(MARK).decode()))
    except Exception:  # the driver can return only a number
        traceback.print_exc()
        return None


@cache
def _module(ptx):
    name, source = translate(ptx)
    key = hashlib.sha256(source.encode()).hexdigest()
    library = Path(os.environ["SOFT_GPU"], f"{key}.so")
    if not library.exists():
        unfinished = library.with_suffix(f".{os.getpid()}")
        command = [*COMPILER, "-x", "c", "-", "-o", unfinished, "-lm"]
        subprocess.run(command, input=source, text=True, check=True)
        unfinished.replace(library)
    kernel = ctypes.c_char.in_dll(ctypes.CDLL(library), "kernel")
    return Module(name.encode(), ctypes.addressof(kernel))
