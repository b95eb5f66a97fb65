"""All that speaks LLVM, the compiler under Numba: the few instructions that Numba has no name for.

A processor can do one operation on a *vector* of numbers at once: 16 float32 with AVX-512, 8 with
AVX2 and 4 with NEON. Each number is a *lane*. Numba finds such operations in simple loops, but does
not keep a tile of them in registers. So ``Vectors`` is a new Numba type, for a few whole vectors.

The kernels can be read without this file. Its docstrings say all that they need.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

CPU = numba.config.CPU_NAME or binding.get_host_cpu_name()
FEATURES = numba.config.CPU_FEATURES
FEATURES = binding.get_host_cpu_features().flatten() if FEATURES is None else FEATURES
TRIPLE = binding.get_process_triple()
_has = set(FEATURES.split(","))
VECTOR_BYTES = 64 if "+avx512f" in _has else 32 if "+avx" in _has else 16
REGISTERS = 32 if "+avx512f" in _has or "+neon" in _has or not TRIPLE.startswith("x86") else 16
#: All that decides which machine code comes of a kernel's source.
TARGET = TRIPLE, CPU, FEATURES, VECTOR_BYTES, REGISTERS, numba.__version__, llvmlite.__version__
I32, I64 = ir.IntType(32), ir.IntType(64)


class Vectors(types.Type):  # type: ignore[misc]
    """``count`` vectors, which have ``+``, ``>``, ``==``, ``!=``, ``&`` and ``|`` lane by lane."""

    def __init__(self, dtype: Any, count: int, lanes: int = 0) -> None:
        self.dtype, self.count = dtype, count
        self.lanes = lanes or 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vectors({dtype}, {count}, {self.lanes})")


@register_model(Vectors)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vectors) -> None:
        vector = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(vector, kind.count))


def instruction(result: Callable[..., Any]) -> Callable[[Any], Any]:
    """Let kernels call ``emit(builder, type of the result, *values)``.

    ``result`` gives that type from the arguments' types. To ``emit``, ``Vectors`` are a list.
    """

    def decorate(emit: Any) -> Any:
        def typer(context: Any, *given: Any) -> Any:
            returned = result(*given)

            def generate(target: Any, builder: Any, signature: Any, arguments: Any) -> Any:
                wanted = target.get_value_type(returned)
                values = [_listed(builder, each) for each in _listed(builder, arguments[0])]
                value = emit(builder, wanted, *values)
                if isinstance(value, list):
                    return cgutils.pack_array(builder, value)
                return target.get_dummy_value() if value is None else value

            return returned(types.StarArgTuple.from_types(given)), generate

        return functools.update_wrapper(intrinsic(typer), emit, ("__doc__",), ())

    return decorate


def _listed(builder: Any, value: Any) -> Any:
    is_group = isinstance(value.type, ir.ArrayType | ir.LiteralStructType)
    return cgutils.unpack_tuple(builder, value) if is_group else value


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions. LLVM completes its name from the types."""
    kind = ir.FunctionType(result, [value.type for value in values])
    suffix = "".join(filter(str.isalnum, str(kind)))
    function = cgutils.get_or_insert_function(builder.module, kind, f"{name}.{suffix}")
    return builder.call(function, values)


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    """A number in every lane. One vector stays as it is."""
    if isinstance(value, list):
        return value[0]
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))


def _first(builder: Any, count: Any, lanes: int) -> Any:
    """True in the first ``count`` lanes."""
    numbers = ir.VectorType(I32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, _spread(builder, builder.trunc(count, I32), lanes))


def _is_float(value: Any) -> bool:
    return not isinstance(getattr(value.type, "element", value.type), ir.IntType)


# Memory


@instruction(lambda pointer, offset: pointer)
def shift(builder: Any, kind: Any, pointer: Any, offset: Any) -> Any:
    """A pointer to ``pointer[offset]``."""
    return builder.gep(pointer, [offset])


def _loads(builder: Any, kind: Any, pointer: Any, offsets: Any, counts: Any) -> Any:
    vector, loaded = kind.element, cgutils.alloca_once(builder, kind)
    places = [builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer()) for at in offsets]
    with builder.if_else(builder.icmp_signed(">=", counts[-1], I64(vector.count))) as (whole, part):
        with whole:
            values = [builder.load(place, align=1) for place in places]
            builder.store(cgutils.pack_array(builder, values), loaded)
        with part:
            masks = [_first(builder, count, vector.count) for count in counts]
            values = [
                _call(builder, "llvm.masked.load", vector, place, I32(1), mask, vector(None))
                for place, mask in zip(places, masks, strict=True)
            ]
            builder.store(cgutils.pack_array(builder, values), loaded)
    return builder.load(loaded)


@instruction(lambda pointer, offsets, count: Vectors(pointer.dtype, len(offsets)))
def load(builder: Any, kind: Any, pointer: Any, offsets: Any, count: Any) -> Any:
    """The vector at each of the offsets. From ``pointer[count]`` on, 0 and not read."""
    return _loads(builder, kind, pointer, offsets, [builder.sub(count, at) for at in offsets])


@instruction(lambda pointer, offsets, count: Vectors(pointer.dtype, len(offsets)))
def load_each(builder: Any, kind: Any, pointer: Any, offsets: Any, count: Any) -> Any:
    """The same, but ``count`` limits the lanes of each vector."""
    return _loads(builder, kind, pointer, offsets, [count] * len(offsets))


@instruction(lambda pointer, vectors, count: types.none)
def store(builder: Any, kind: Any, pointer: Any, vectors: Any, count: Any) -> None:
    """Store the vectors one after another, but no more than ``count`` numbers in all."""
    vector = vectors[0].type
    start = builder.bitcast(pointer, vector.as_pointer())
    places = [builder.gep(start, [I64(n)]) for n in range(len(vectors))]
    fits = builder.icmp_signed(">=", count, I64(len(vectors) * vector.count))
    with builder.if_else(fits) as (whole, part):
        with whole:
            for value, place in zip(vectors, places, strict=True):
                builder.store(value, place, align=1)
        with part:
            for n, (value, place) in enumerate(zip(vectors, places, strict=True)):
                mask = _first(builder, builder.sub(count, I64(n * vector.count)), vector.count)
                _call(builder, "llvm.masked.store", ir.VoidType(), value, place, I32(1), mask)


#: The size of what ``scratch`` gives: about a core's fastest cache, and a few vectors to spare.
SCRATCH_BYTES = 32_768 + 256


@instruction(lambda like: types.CPointer(like))
def scratch(builder: Any, kind: Any, like: Any) -> Any:
    """Room on this thread's stack for numbers of the type of ``like``."""
    memory = cgutils.alloca_once(builder, ir.IntType(8), SCRATCH_BYTES)
    memory.align = 64
    return builder.bitcast(memory, kind)


@instruction(lambda pointer, value: pointer.dtype)
def typed(builder: Any, kind: Any, pointer: Any, value: Any) -> Any:
    """An integer in the type that ``pointer`` points to. A bare 0 would make float32 float64."""
    return value if value.type == kind else builder.sitofp(value, kind)


@instruction(lambda: types.none)
def no_overlap(builder: Any, kind: Any) -> None:
    """Promise that what this function writes through one pointer, it reads through no other."""
    for argument in builder.function.args[2:]:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")


@instruction(lambda: types.none)
def as_written(builder: Any, kind: Any) -> None:
    """Keep LLVM from unrolling the loop around this, or from rewriting it with vectors.

    Two rounds of a tile's loop at once would need more registers than there are.
    """
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "nounwind"))


# Arithmetic


@instruction(lambda value, offsets: Vectors(value, len(offsets)))
def filled(builder: Any, kind: Any, value: Any, offsets: Any) -> Any:
    """A vector for each of the offsets, with ``value`` in every lane."""
    return [_spread(builder, value, kind.element.count)] * kind.count


@instruction(lambda x, ys, totals: totals)
def multiply_add(builder: Any, kind: Any, x: Any, ys: Any, totals: Any) -> Any:
    """``x * y + total`` for each pair of vectors. x is one number or one vector."""
    x, pairs = _spread(builder, x, kind.element.count), zip(ys, totals, strict=True)
    if _is_float(x):
        return [_call(builder, "llvm.fmuladd", x.type, x, y, total) for y, total in pairs]
    return [builder.add(builder.mul(x, y), total) for y, total in pairs]


@instruction(lambda vectors: Vectors(vectors.dtype, 1))
def lane_sums(builder: Any, kind: Any, vectors: Any) -> Any:
    """One vector, whose lane i is the sum of all the lanes of vector i."""
    lanes, add = kind.element.count, builder.fadd if _is_float(vectors[0]) else builder.add
    halves = [ir.VectorType(I32, lanes)(list(range(n, 2 * lanes, 2))) for n in (0, 1)]
    for _ in range(lanes.bit_length() - 1):  # each round adds up neighbours, two vectors at a time
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        vectors = [add(*[builder.shuffle_vector(a, b, half) for half in halves]) for a, b in pairs]
    return vectors


@instruction(lambda condition, yes, no: yes)
def where(builder: Any, kind: Any, condition: Any, yes: Any, no: Any) -> Any:
    """``np.where``, for vectors."""
    return [builder.select(*each) for each in zip(condition, yes, no, strict=True)]


def _define(function: Any, for_floats: Any, for_integers: Any, compares: bool = False) -> None:
    @instruction(lambda a, b: Vectors(types.boolean, a.count, a.lanes) if compares else a)
    def lane_by_lane(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        emit = for_floats if _is_float(a[0]) else for_integers
        return [emit(builder, x, y) for x, y in zip(a, b, strict=True)]

    @overload(function, jit_options={"forceinline": True}, strict=False)
    def _(a: Any, b: Any) -> Any:
        return (lambda a, b: lane_by_lane(a, b)) if isinstance(a, Vectors) else None


_define(operator.add, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define(operator.and_, None, ir.IRBuilder.and_)
_define(operator.or_, None, ir.IRBuilder.or_)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), None, True)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), None, True)
_define(operator.ne, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), None, True)


@instruction(lambda a, b: a)
def maximum(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """The larger of two numbers, or NaN if either is. A loop of these can use vectors."""
    return _call(builder, "llvm.maximum" if _is_float(a) else "llvm.smax", kind, a, b)


@instruction(lambda a, b: a)
def minimum(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """The smaller, likewise."""
    return _call(builder, "llvm.minimum" if _is_float(a) else "llvm.smin", kind, a, b)


@instruction(lambda x: types.int32 if x == types.float32 else types.float32)
def same_bits(builder: Any, kind: Any, x: Any) -> Any:
    """The bits of a float32 as an int32, or the lowest 32 bits of an integer as a float32."""
    return builder.bitcast(x if _is_float(x) else builder.trunc(x, I32), kind)


# Threads. An *atomic* access is never half done, and keeps its order among the thread's others.


@instruction(lambda pointer, at: types.int64)
def atomic_read(builder: Any, kind: Any, pointer: Any, at: Any) -> Any:
    return builder.load_atomic(builder.gep(pointer, [at]), "acquire", 8)


@instruction(lambda pointer, at, value: types.none)
def atomic_write(builder: Any, kind: Any, pointer: Any, at: Any, value: Any) -> None:
    builder.store_atomic(value, builder.gep(pointer, [at]), "release", 8)


@instruction(lambda pointer, at, value: types.int64)
def atomic_add(builder: Any, kind: Any, pointer: Any, at: Any, value: Any) -> Any:
    """Add to ``pointer[at]``, and return what was there before."""
    return builder.atomic_rmw("add", builder.gep(pointer, [at]), value, "acq_rel")


@instruction(lambda address, *arguments: types.none)
def call(builder: Any, kind: Any, address: Any, *arguments: Any) -> None:
    """Call the C function at this address."""
    function = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
    builder.call(builder.inttoptr(address, function.as_pointer()), arguments)


@instruction(lambda address: types.CPointer(types.int64))
def words_at(builder: Any, kind: Any, address: Any) -> Any:
    """A pointer to the 8-byte words at this address."""
    return builder.inttoptr(address, kind)


# Machine code


def _machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(TRIPLE).create_target_machine(CPU, FEATURES, opt=3, jit=True)


def machine_code(compiled: Any, name: str) -> bytes:
    """What Numba has compiled, as the C function ``name(address of arguments, first, end)``."""
    module = binding.parse_assembly(compiled.library.get_llvm_str())
    kernel = module.get_function(compiled.fndesc.mangled_name)
    # Numba's first two arguments are places for a result and for an exception.
    kinds = [str(argument.type) for argument in kernel.arguments]
    lines, arguments = [], ["ptr %unused", "ptr %unused", "i64 %first", "i64 %end"]
    for n, kind in enumerate(kinds[4:]):
        lines += [f"%at{n} = getelementptr i64, ptr %words, i64 {n}"]
        lines += [f"%x{n} = load {kind}, ptr %at{n}"]
        arguments += [f"{kind} %x{n}"]
    entry = f"""
        declare i32 @"{kernel.name}"({", ".join(kinds)})
        define void @{name}(ptr %words, i64 %first, i64 %end) {{
            %unused = alloca ptr
            {"\n".join(lines)}
            call i32 @"{kernel.name}"({", ".join(arguments)})
            ret void
        }}"""
    module.link_in(binding.parse_assembly(entry))
    for each in (*module.functions, *module.global_variables):
        if each.name != name and not each.is_declaration:
            each.linkage = "internal"
    return bytes(_machine().emit_object(module))


def install(code: bytes, name: str) -> int:
    """Put machine code into this process for good, and return the address of ``name``."""
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = int(engine.get_function_address(name))
    engine.detach()
    return address
