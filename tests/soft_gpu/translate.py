"""Translate PTX, NVIDIA's portable assembly language, into C: one statement for each instruction.

The kernel becomes a function that runs one thread as far as its next barrier and returns. When it
is called again it jumps back to that place. An instruction that is not known here raises.
"""

import re
from collections import Counter

TYPE = re.compile(r"[usbf](8|16|32|64)|pred")
VARIABLE = re.compile(
    r"\.(?P<space>global|const|shared|local|param)(?: \.align \d+)? \.(?P<type>[usbf]\d+)"
    r"(?: \.\w+| \d+)* (?P<name>[\w$]+)(?:\[(?P<length>\d+)\])?(?: = \{?(?P<values>[^;}]*))?"
)
FUNCTION = re.compile(
    r"\.(?P<kind>entry|func) ?(?P<result>\([^)]*\))? ?(?P<name>[\w$]+) ?(?P<inputs>\([^)]*\))?"
    r"[^;{]*(?:;|\{(?P<body>.*?)\n\}\n(?=\s*(?:\.|\Z)))",
    re.DOTALL,
)
#: A label or a statement, after any braces that open or close a scope.
STATEMENT = re.compile(r"[\s{}]*(?:([\w$]+):(?!:)|([^;]+);)")

# What each instruction computes from its operands a, b, c and d. N is the width of its type, U the
# unsigned type of that width, W the type twice as wide, and F is "f" for float32.
ANY_TYPE = {
    "mov": "a", "selp": "c ? a : b", "add": "a + b", "sub": "a - b", "neg": "-a", "mul": "a * b",
}  # fmt: skip
FLOATS = ANY_TYPE | {
    "div": "a / b", "rcp": "1 / a", "fma": "fma{F}(a, b, c)", "abs": "fabs{F}(a)",
    "min": "fmin{F}(a, b)", "max": "fmax{F}(a, b)", "copysign": "copysign{F}(b, a)",
    "sqrt": "sqrt{F}(a)", "rsqrt": "1 / sqrt(a)", "ex2": "exp2(a)", "lg2": "log2(a)",
    "sin": "sin(a)", "cos": "cos(a)", "tanh": "tanh(a)",
}  # fmt: skip
INTEGERS = ANY_TYPE | {
    "mul.hi": "({W})a * b >> {N}", "mul.wide": "({W})a * b",
    "mad": "a * b + c", "mad.hi": "(({W})a * b >> {N}) + c", "mad.wide": "({W})a * b + c",
    "div": "b ? ({W})a / b : -1", "rem": "b ? ({W})a % b : -1", "abs": "a < 0 ? -a : a",
    "min": "a < b ? a : b", "max": "a > b ? a : b",
    "and": "a & b", "or": "a | b", "xor": "a ^ b", "not": "a ^ ({U})-1",
    "shl": "b < {N} ? (u64)a << b : 0", "shr": "b < {N} ? a >> b : -(a < 0)",
    "shf.l": "((u64)b << 32 | a) << (c & 31) >> 32", "shf.r": "((u64)b << 32 | a) >> (c & 31)",
    "clz": "a ? __builtin_clzll(a) + {N} - 64 : {N}", "prmt": "permute((u64)b << 32 | a, c)",
    "bfe": "(typeof(a))(({U})a << ({N} - b - c)) >> ({N} - c)",
    "bfi": "b ^ ((b ^ (u64)a << c) & ((1ull << d) - 1) << c)",
    "cvta": "a", "cvta.to": "a",
    "cvta.shared": "a + (u64)shared", "cvta.to.shared": "a - (u64)shared",
}  # fmt: skip
#: The operands, by position, that are not of the instruction's own type.
OTHER_TYPES = {
    "selp": {2: "pred"}, "shl": {1: "u32"}, "shr": {1: "u32"}, "bfe": {1: "u32", 2: "u32"},
    "bfi": {2: "u32", 3: "u32"},
}  # fmt: skip
COMPARISONS = {
    "eq": "a == b", "ne": "(a < b || a > b)", "lt": "a < b", "le": "a <= b", "gt": "a > b",
    "ge": "a >= b", "num": "(a == a && b == b)", "nan": "(a != a || b != b)",
    "equ": "!(a < b || a > b)", "neu": "a != b", "ltu": "!(a >= b)", "leu": "!(a > b)",
    "gtu": "!(a <= b)", "geu": "!(a < b)",
}  # fmt: skip
ATOMICS = {"add": "a + b", "min": "a < b ? a : b", "max": "a > b ? a : b", "exch": "b",
           "cas": "a == b ? c : a"}  # fmt: skip
ROUNDING = {"rz": "FE_TOWARDZERO", "rm": "FE_DOWNWARD", "rp": "FE_UPWARD"}
TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
#: The modifiers that choose a row of FLOATS or INTEGERS, and those that change nothing here.
CHOOSING = {"hi", "wide", "l", "r", "to", "shared", "NaN", "clamp"}
IGNORED = {"lo", "rn", "approx", "full", "wrap", "global", "local", "const", "param"}

PRELUDE = """
#include <fenv.h>
#include <math.h>
#include <string.h>
#include "machine.h"

static _Alignas(16) u8 variables[] = {{{variables}}};
static u64 carry;

static inline void *in_shared(u32 offset, int bytes) {{
    if (offset % bytes) fault(MISALIGNED_ADDRESS);
    if ((u64)offset + bytes > {shared}) fault(ILLEGAL_ADDRESS);
    return shared + offset;
}}

static __attribute__((noinline)) void *anywhere(Thread *thread, u64 address, int bytes) {{
    if (address & (bytes - 1)) fault(MISALIGNED_ADDRESS);
    if (is_allocated(address, bytes) || within(address, bytes, thread->frame, {frame})
        || within(address, bytes, shared, {shared})
        || within(address, bytes, variables, sizeof variables)) return (void *)address;
    fault(ILLEGAL_ADDRESS);
}}
"""


def translate(ptx):
    """The name of the kernel in ``ptx``, and C that defines it as ``Kernel kernel``."""
    ptx = re.sub(r"[ \t]+", " ", re.sub(r"//.*|^\s*\.(loc|file)\b.*", "", ptx, flags=re.M)) + "\n"
    module = Module()
    for declared in VARIABLE.finditer(FUNCTION.sub("", ptx)):
        module.declare(declared)
    functions = [each for each in FUNCTION.finditer(ptx) if each["body"]]
    (entry,) = (each for each in functions if each["kind"] == "entry")
    helpers = [each for each in functions if each is not entry]
    for helper in helpers:
        parameters = VARIABLE.finditer(f"{helper['result'] or ''} {helper['inputs']}")
        module.parameters[helper["name"]] = [module.declare(each) for each in parameters]
    sizes = []
    for number, parameter in enumerate(VARIABLE.finditer(entry["inputs"])):
        module.addresses[parameter["name"]] = f"(u64)thread->arguments[{number}]"
        sizes.append(size_of(parameter))
    code = [f"static int {c_name(each['name'])}(Thread *);" for each in helpers]
    code += [Function(module, each).code() for each in functions]
    frame, shared = module.sizes["frame"], module.sizes["shared"]
    variables = ", ".join(map(str, module.variables or b"\0"))
    return entry["name"], "\n".join([
        PRELUDE.format(variables=variables, frame=frame, shared=shared), *code,
        f"static const int sizes[] = {{{', '.join(map(str, sizes))}}};",
        "const Kernel kernel =",
        f"    {{run, {frame}, {shared}, {module.barriers}, {len(sizes)}, sizes}};",
    ])  # fmt: skip


def size_of(variable):
    return int(variable["type"][1:]) // 8 * int(variable["length"] or 1)


def c_name(name):
    return "_" + re.sub(r"\W", "_", name)


def split(operands):
    return re.findall(r"\{[^}]*\}|\([^)]*\)|\[[^\]]*\]|[^,\s]+", operands)


def parts(operand):
    """The registers of a vector such as ``{%f1, %f2}``, or the one operand."""
    return split(operand.strip("{}()"))


class Module:
    """Where each variable lives. No function is recursive, so all have fixed places in a frame."""

    def __init__(self):
        self.addresses, self.parameters, self.sizes = {}, {}, Counter()
        self.variables, self.barriers = bytearray(), 0

    def reserve(self, area, size):
        self.sizes[area] += (room := -(-size // 16) * 16)
        return self.sizes[area] - room

    def declare(self, variable):
        size, width = size_of(variable), int(variable["type"][1:]) // 8
        if variable["space"] == "shared":
            address = str(self.reserve("shared", size))
        elif variable["space"] in ("local", "param"):
            address = f"(u64)(frame + {self.reserve('frame', size)})"
        else:
            address = f"(u64)(variables + {self.reserve('variables', size)})"
            for value in split(variable["values"] or ""):
                number = int(re.sub("^0[fd]", "0x", value), 0) % 256**width
                self.variables += number.to_bytes(width, "little")
            self.variables = self.variables.ljust(self.sizes["variables"], b"\0")
        self.addresses[variable["name"]] = address
        return address, size


class Function:
    def __init__(self, module, source):
        self.module, self.source, self.is_kernel = module, source, source["kind"] == "entry"
        self.stretch = 0  # counts the labels and barriers so far
        self.stretches = {}  # for each register, those in which it appears

    def code(self):
        lines = []
        for label, statement in STATEMENT.findall(self.source["body"]):
            self.stretch += bool(label)
            lines.append(f"{c_name(label)}:;" if label else self.statement(statement))
        barriers = range(1, 1 + self.module.barriers * self.is_kernel)
        name = "run" if self.is_kernel else c_name(self.source["name"])
        # A register that appears in one stretch only cannot be needed after a barrier.
        kept = [r for r, seen in self.stretches.items() if barriers and len(seen) > 1]
        start = self.module.reserve("frame", 8 * len(kept))
        return "\n".join([
            f"static int {name}(Thread *thread) {{ u8 *frame = thread->frame;",
            *(f"#define {r} (*(u64 *)(frame + {start + 8 * at}))" for at, r in enumerate(kept)),
            *(f"u64 {register};" for register in self.stretches if register not in kept),
            *(f"if (thread->barrier == {each}) goto barrier{each};" for each in barriers),
            *lines, "return FINISHED; }", *(f"#undef {register}" for register in kept),
        ])  # fmt: skip

    # Operands

    def register(self, name):
        self.stretches.setdefault(c_name(name), set()).add(self.stretch)
        return c_name(name)

    def read(self, operand, kind):
        if operand.startswith("!"):
            return "!" + self.read(operand[1:], kind)
        if special := re.fullmatch(r"%(n?tid|n?ctaid)\.([xyz])", operand):
            bits = f"thread->{special[1]}[{'xyz'.index(special[2])}]"
        elif re.match(r"-?\d", operand):
            bits = re.sub("^0[fdFD]", "0x", operand).removesuffix("U") + "ull"
        else:
            bits = self.module.addresses.get(operand) or self.register(operand)
        return f"as_{kind}({bits})" if kind[0] == "f" else f"({kind}){bits}"

    def write(self, operand, kind, value):
        bits = f"bits_of_{kind}({value})" if kind[0] == "f" else f"({kind})({value})"
        return f"{self.register(operand)} = {bits};"

    def pointer(self, operand, modifiers, size):
        base, _, offset = operand.strip("[]").partition("+")
        address = f"{self.read(base, 'u64')} + {offset or 0}ll"
        if "param" in modifiers:
            return f"(void *)({address})"
        if "shared" in modifiers:
            return f"in_shared({address}, {size})"
        return f"anywhere(thread, {address}, {size})"

    # Instructions

    def statement(self, text):
        text = " ".join(text.split())
        if text.startswith((".reg", ".pragma")):
            return ""
        if declared := VARIABLE.match(text):
            self.module.declare(declared)
            return ""
        opcode, _, rest = text.partition(" ")
        if opcode.startswith("@"):
            return f"if ({self.read(opcode[1:], 'pred')}) {self.statement(rest)}"
        name, *words = re.sub(r"::\w+", "", opcode).split(".")
        kinds = [word.replace("b", "u") for word in words if TYPE.fullmatch(word)]
        modifiers = [word for word in words if not TYPE.fullmatch(word)]
        try:
            return f"{{ {self.instruction(name, modifiers, kinds, split(rest))} }}"
        except KeyError:
            raise NotImplementedError(f"the software GPU lacks the instruction {text}") from None

    def instruction(self, name, modifiers, kinds, operands):
        match name:
            case "ret":
                return "return FINISHED;"
            case "trap":
                return "fault(LAUNCH_FAILED);"
            case "bra":
                return f"goto {c_name(operands[0])};"
            case "bar" | "barrier" if self.is_kernel and modifiers[0] == "sync":
                self.stretch += 1
                self.module.barriers += 1
                return f"return {self.module.barriers}; barrier{self.module.barriers}:;"
            case "call":
                return self.call(operands)
            case "ld" | "st":
                return self.transfer(name, modifiers, kinds[0], operands)
            case "atom" | "red":
                return self.atomic(modifiers, kinds[0], ["_"] * (name == "red") + operands)
            case "mov" if "{" in "".join(operands):
                return self.repack(int(kinds[0][1:]), *map(parts, operands))
            case "cvt":
                return self.convert(modifiers, *kinds, *operands)
            case "setp" | "set":
                return self.compare(modifiers, kinds, operands)
            case _ if name in ("addc", "subc", "madc") or "cc" in modifiers:
                return self.with_carry(name, modifiers, kinds[0], operands)
        return self.arithmetic(name, modifiers, kinds, operands)

    def inputs(self, operands, kinds, qualifier=""):
        """Declare the operands as a, b, c and d."""
        named = zip("abcd", operands, kinds, strict=False)
        return " ".join(f"{qualifier} {k} {letter} = {self.read(x, k)};" for letter, x, k in named)

    def compute(self, target, kind, formula, operands, kinds, modifiers):
        """``target = formula``, rounded, flushed to zero and clamped as the modifiers say."""
        mode = next((ROUNDING[each] for each in modifiers if each in ROUNDING), None)
        qualifier = "volatile" if mode else ""  # or the compiler would move the work elsewhere
        work = f"{qualifier} {kind} y = {formula};"
        if mode:
            work = f"fesetround({mode}); {work} fesetround(FE_TONEAREST);"
        if "ftz" in modifiers and kind == "f32":
            work += " if (fabsf(y) < 0x1p-126f) y *= 0;"
        if "sat" in modifiers and kind[0] == "f":
            work += " y = fmin(fmax(y, 0), 1);"
        return f"{self.inputs(operands, kinds, qualifier)} {work} {self.write(target, kind, 'y')}"

    def arithmetic(self, name, modifiers, kinds, operands):
        if not kinds or set(modifiers) - CHOOSING - IGNORED - {"ftz", "sat", *ROUNDING}:
            raise KeyError(name)
        (kind,), (target, *sources) = kinds, operands
        bits = 1 if kind == "pred" else int(kind[1:])
        wide = f"{kind[0]}{2 * bits}"
        if bits == 64:
            wide = "__int128" if kind[0] == "s" else "unsigned __int128"
        row = ".".join([name, *(each for each in modifiers if each in CHOOSING)])
        formula = (FLOATS if kind[0] == "f" else INTEGERS)[row].format(
            F="f" * (bits == 32), N=bits, W=wide, U="pred" if bits == 1 else f"u{bits}"
        )
        result = wide if "wide" in modifiers else kind
        others = {2: result} | OTHER_TYPES.get(name, {})
        types = [others.get(position, kind) for position in range(len(sources))]
        return self.compute(target, result, formula, sources, types, modifiers)

    def with_carry(self, name, modifiers, kind, operands):
        bits, sign = int(kind[1:]), "-" if name.startswith("sub") else "+"
        first, second = "a", "b"
        if name.startswith("mad"):
            first, second = f"(unsigned __int128)a * b >> {bits * ('hi' in modifiers)}", "c"
        total = f"(unsigned __int128)(u{bits})({first}) {sign} (u{bits}){second}"
        return (
            f"{self.inputs(operands[1:], [kind] * 3)} "
            f"unsigned __int128 y = {total} {sign} {'carry' if name.endswith('c') else 0}; "
            + f"carry = y >> {bits} != 0; " * ("cc" in modifiers)
            + self.write(operands[0], kind, "y")
        )

    def convert(self, modifiers, to, of, target, source):
        formula = next((f"{TO_WHOLE[each]}(a)" for each in modifiers if each in TO_WHOLE), "a")
        if of[0] == "f" and to[0] != "f":  # out of range, a GPU gives the nearest integer it has
            bits, signed = int(to[1:]), to[0] == "s"
            low, high = -(2 ** (bits - 1)) * signed, 2 ** (bits - signed) - 1
            nan = 2 ** (bits - 1) if of == "f64" or bits == 64 else 0
            formula = (
                f"a != a ? {nan}ull : {formula} <= {low}.0 ? {low}ull : "
                f"{formula} >= {high}.0 ? {high}ull : ({to}){formula}"
            )
        return self.compute(target, to, formula, [source], [of], modifiers)

    def compare(self, modifiers, kinds, operands):
        formula, result = COMPARISONS[modifiers[0]], kinds[0] if len(kinds) == 2 else "pred"
        if len(operands) == 4:
            formula = f"({formula}) { {'and': '&', 'or': '|', 'xor': '^'}[modifiers[1]] } c"
        formula = f"({formula}) ? {1 if result[0] == 'f' else -1} : 0"
        types = [kinds[-1], kinds[-1], "pred"]
        return self.compute(operands[0], result, formula, operands[1:], types, [])

    def repack(self, bits, targets, sources):
        """Join registers into a wider one, or cut one into narrower ones."""
        into, of = bits // len(targets), bits // len(sources)
        pieces = [f"(u64){self.read(x, f'u{of}')} << {of * at}" for at, x in enumerate(sources)]
        writes = [self.write(x, f"u{into}", f"y >> {into * at}") for at, x in enumerate(targets)]
        return f"u64 y = {' | '.join(pieces)}; {' '.join(writes)}"

    def transfer(self, name, modifiers, kind, operands):
        values, place = operands if name == "ld" else operands[::-1]
        values = parts(values)
        moves = [
            self.write(x, kind, f"p[{at}]") if name == "ld" else f"p[{at}] = {self.read(x, kind)};"
            for at, x in enumerate(values)
        ]
        size = int(kind[1:]) // 8 * len(values)
        return f"{kind} *p = {self.pointer(place, modifiers, size)}; {' '.join(moves)}"

    def atomic(self, modifiers, kind, operands):
        target, place, *sources = operands
        return (
            f"{kind} *p = {self.pointer(place, modifiers, int(kind[1:]) // 8)}; "
            f"{self.inputs(['0', *sources], [kind] * 3)} a = *p; "
            f"*p = {ATOMICS[modifiers[-1]]}; {self.write(target, kind, 'a')}"
        )

    def call(self, operands):
        """Copy the arguments to the function's own places, and its result back."""
        results = parts(operands.pop(0)) if operands[0].startswith("(") else []
        name, arguments = operands[0], parts(operands[1]) if operands[1:] else []
        before, after = [], []
        for ours, (theirs, size) in zip(
            results + arguments, self.module.parameters[name], strict=True
        ):
            here = self.module.addresses[ours]
            to, of, steps = (here, theirs, after) if ours in results else (theirs, here, before)
            steps.append(f"memcpy((void *){to}, (void *){of}, {size});")
        return " ".join([*before, f"{c_name(name)}(thread);", *after])
