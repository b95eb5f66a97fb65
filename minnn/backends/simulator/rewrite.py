"""Turn a kernel's source into a function that runs one thread on the CPU.

=============================  ===============================================================
in the kernel                  in the simulator
=============================  ===============================================================
``a[i]``, ``a[i] = v``         a checked ``load`` or ``store``
``cuda.threadIdx.x``           a field of the machine, which the scheduler sets for each thread
``cuda.syncthreads()``         ``yield``: the thread is a generator, and waits for its next turn
``cuda.shared.array(...)``     one more argument, the same for all the threads of a block
=============================  ===============================================================
"""

import ast
import inspect
import linecache
import operator
import threading
from functools import cache
from typing import Any, NamedTuple

from numba import int64, types

from minnn.backends.cuda.language import cuda
from minnn.backends.cuda.source import DESCRIPTIONS, definition, is_jitted, outer_names
from minnn.backends.simulator import arithmetic, checked
from minnn.errors import DeviceError

#: What a thread yields when it has finished; a barrier yields its site.
DONE = 0
#: The file, line and text of every load, store and barrier. Compiled code refers to them by number.
sites: list[tuple[str, int, str]] = [("", 0, "")]
_numbering = threading.Lock()
#: These need their ``cuda.`` in front. The GPU's compiler insists on it for some of them.
DOTTED = (*checked.COORDINATES, "grid", "gridsize", "syncthreads", "shared", "local", "atomic")
ATOMICS = {
    "atomic.add": operator.add,
    "atomic.sub": operator.sub,
    "atomic.max": max,
    "atomic.min": min,
}
NO_GROUPS = (
    "'sim' has no cooperative groups, since it runs one block at a time. To wait for all blocks, "
    "end the kernel and launch another"
)
NO_STATES = (
    "random states are not tensors, so a launch cannot pass them. Draw the numbers with "
    "minnn.uniform or minnn.normal, and pass those"
)


def describe(site: int) -> str:
    file, line, _ = sites[site]
    return f"{file}:{line}: {linecache.getline(file, line).strip()}"


class Thread(NamedTuple):
    """A rewritten kernel: ``run(machine, *arguments, *scratch)``."""

    run: Any
    has_barriers: bool
    scratch: list[tuple[str, int, Any]]  # "shared" or "local", its site, code for (shape, dtype)
    setup: list[Any]  # the code of the assignments that those may depend on
    names: dict[str, Any]  # what the kernel's global names mean


@cache
def rewritten(function: Any, is_kernel: bool = True) -> Thread:
    try:
        tree = definition(function)
    except OSError:
        raise DeviceError(
            f"'sim' needs the source of {function.__name__}: define it in a file or a notebook cell"
        ) from None
    rewriter = _Rewriter(function, is_kernel)
    setup = [
        compile(ast.Module([line], []), rewriter.file, "exec")
        for line in tree.body
        if isinstance(line, ast.Assign | ast.AnnAssign)
        and not any(map(rewriter.cuda_name, ast.walk(line)))
        and not _computes(line)
    ]
    rewriter.has_barriers = any(rewriter.cuda_name(n) == "syncthreads" for n in ast.walk(tree))
    tree.decorator_list, tree.returns = [], None
    rewriter.generic_visit(tree)
    if rewriter.has_barriers:
        tree.body += ast.parse(f"yield {DONE}").body
    own = [argument.arg for argument in tree.args.args]
    scratch = [f"scratch_{number}_" for number in range(len(rewriter.scratch))]
    tree.args.args = [ast.arg(name) for name in ("machine_", *own, *scratch)]
    namespace = {**rewriter.names, "checked_": checked, "arithmetic_": arithmetic}
    module = ast.fix_missing_locations(ast.Module([tree], []))
    exec(compile(module, rewriter.file, "exec"), namespace)
    run = checked.internal(namespace[tree.name])
    return Thread(run, rewriter.has_barriers, rewriter.scratch, setup, rewriter.names)


def _computes(tree: ast.AST) -> bool:
    """Whether there is arithmetic on a name. To Numba's compiler, even TILE + 1 is no constant."""
    operations = [node for node in ast.walk(tree) if isinstance(node, ast.BinOp)]
    return any(isinstance(node, ast.Name) for each in operations for node in ast.walk(each))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: Any, is_kernel: bool) -> None:
        self.function, self.is_kernel, self.has_barriers = function, is_kernel, False
        # A kernel gets the machine inside an array: a generator would keep a copy of a bare record.
        self.machine = "machine_[0]" if is_kernel else "machine_"
        self.file = function.__code__.co_filename
        self.names = {"__name__": function.__module__, **outer_names(function)}
        self.scratch: list[tuple[str, int, Any]] = []

    def meaning(self, node: ast.AST) -> Any:
        """The object that a global name, dotted or not, stands for."""
        if isinstance(node, ast.Name) and node.id not in self.function.__code__.co_varnames:
            return self.names.get(node.id)
        if isinstance(node, ast.Attribute) and inspect.ismodule(owner := self.meaning(node.value)):
            return getattr(owner, node.attr, None)
        return None

    def cuda_name(self, node: ast.AST) -> str:
        """``"shared.array"`` for ``cuda.shared.array``, and ``""`` for what is not CUDA's."""
        if not isinstance(node, ast.Attribute):
            return ""
        if self.meaning(node.value) is cuda:
            return node.attr
        return f"{owner}.{node.attr}" if (owner := self.cuda_name(node.value)) else ""

    def code(self, text: str, like: Any) -> Any:
        """Parse ``text``, placed at the line of ``like`` so that Numba's errors point there."""
        statements = ast.parse(text).body
        for node in (node for statement in statements for node in ast.walk(statement)):
            ast.copy_location(node, like)
        return statements if isinstance(like, ast.stmt) else vars(statements[0])["value"]

    def alias(self, value: Any) -> str:
        """A new global name for ``value``."""
        name = f"alias_{len(self.names)}_"
        self.names[name] = value
        return name

    def text(self, node: ast.AST) -> str:
        return ast.unparse(self.visit(node))

    def site(self, node: Any, text: str = "") -> int:
        with _numbering:
            sites.append((self.file, node.lineno, text))
            return len(sites) - 1

    def refuse(self, node: Any, problem: str) -> DeviceError:
        return DeviceError(f"{self.function.__name__}: {problem}\n  {describe(self.site(node))}")

    def element(self, array: ast.expr, index: ast.expr) -> str:
        """The arguments with which a load or a store finds its element."""
        if any(isinstance(node, ast.Slice) for node in ast.walk(index)):
            raise self.refuse(array, "'sim' takes no slices; use one integer for each axis")
        site = self.site(array, ast.unparse(ast.Subscript(array, index)))
        return f"{self.machine}, {site}, {self.text(array)}, {self.text(index)}"

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if isinstance(node.value, ast.Attribute) and node.value.attr in ("shape", "strides"):
            return self.generic_visit(node)
        return self.code(f"checked_.load({self.element(node.value, node.slice)})", node)

    def visit_Assign(self, node: ast.Assign) -> Any:
        stores: list[str] = []

        def target(place: ast.expr) -> str:
            if isinstance(place, ast.Tuple | ast.List):
                return "(" + "".join(f"{target(part)}, " for part in place.elts) + ")"
            if not isinstance(place, ast.Subscript):
                return ast.unparse(place)
            name = f"value_{len(sites)}_"
            stores.append(f"checked_.store({self.element(place.value, place.slice)}, {name})")
            return name

        assignment = " = ".join([*map(target, node.targets), self.text(node.value)])
        return self.code("\n".join([assignment, *stores]), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return self.code("pass", node)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        if not isinstance(node.target, ast.Subscript):
            return self.generic_visit(node)
        element = self.element(node.target.value, node.target.slice)
        old = self.code(f"checked_.load({element})", node.target)
        new = ast.unparse(ast.BinOp(old, node.op, self.visit(node.value)))
        return self.code(f"checked_.store({element}, {new})", node)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        inside = [type(part) for part in ast.walk(node)]
        calls = [self.cuda_name(part) for part in ast.walk(node)]
        watches_memory = ast.Subscript in inside or any(name in ATOMICS for name in calls)
        checks = f"checked_.turn({self.machine})"
        if watches_memory and ast.Store not in inside and "syncthreads" not in calls:
            checks += f"; checked_.wait({self.machine}, {self.site(node)})"
        self.generic_visit(node)
        node.body[:0] = self.code(checks, node)
        return node

    visit_While = visit_For

    def visit_Return(self, node: ast.Return) -> Any:
        if self.is_kernel and node.value is not None and ast.unparse(node.value) != "None":
            raise self.refuse(node, "a kernel returns nothing; store the result in its output")
        if self.has_barriers:
            return self.code(f"yield {DONE}", node)  # and it is never resumed
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> Any:
        for name in DOTTED:
            if self.meaning(node) is getattr(cuda, name, name):
                raise self.refuse(node, f"write cuda.{name}, after `from numba import cuda`")
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        name = self.cuda_name(node)
        if name.replace(".", "_") in checked.MACHINE.names:  # type: ignore[operator]
            return self.code(f"{self.machine}.{name.replace('.', '_')}", node)
        if name == "warpsize":
            return self.code("32", node)
        if name.startswith("cg."):
            raise self.refuse(node, NO_GROUPS)
        if name and not isinstance(self.meaning(node), types.Type):
            raise self.refuse(node, f"'sim' does not have cuda.{name}")
        if node.attr in DESCRIPTIONS:
            return self.code(f"checked_.plain({self.text(node.value)}).{node.attr}", node)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> Any:
        name, callee = self.cuda_name(node.func), self.meaning(node.func)
        if name in ("syncthreads", "shared.array", "local.array") and not self.is_kernel:
            raise self.refuse(node, f"'sim' needs cuda.{name} in the kernel's own body")
        if name == "syncthreads":
            return self.code(f"(yield {self.site(node)})", node)
        if name in ("shared.array", "local.array"):
            if _computes(node):
                raise self.refuse(node, "a shape must be constant: do its sums outside the kernel")
            node.func = self.code("lambda shape, dtype: (shape, dtype)", node)
            argument = f"scratch_{len(self.scratch)}_"
            declaration = compile(ast.unparse(node), self.file, "eval")
            self.scratch.append((name.removesuffix(".array"), self.site(node), declaration))
            local = f"checked_.own({self.machine}, {argument})"
            return self.code(local if name == "local.array" else argument, node)
        if name in ("grid", "gridsize"):
            along = "{0}.blockIdx_{1} * {0}.blockDim_{1} + {0}.threadIdx_{1}"
            along = along if name == "grid" else "{0}.gridDim_{1} * {0}.blockDim_{1}"
            axes = "xyz"[: ast.literal_eval(node.args[0])]
            return self.code(", ".join(along.format(self.machine, axis) for axis in axes), node)
        if name in ("libdevice.fmul_rn", "libdevice.dmul_rn"):
            return self.code(" * ".join(f"({self.text(each)})" for each in node.args), node)
        if name in ATOMICS:
            if len(node.args) != 3:
                raise self.refuse(node, f"write cuda.{name}(array, index, value)")
            array, index, value = node.args
            operands = self.element(array, index), self.text(value), self.alias(ATOMICS[name])
            return self.code(f"checked_.atomic({', '.join(operands)})", node)
        if getattr(callee, "__module__", None) == "numba.cuda.random":
            raise self.refuse(node, NO_STATES)
        if is_jitted(callee) and not name:  # a device function gets the same treatment
            node.func = self.code(self.alias(rewritten(callee.py_func, False).run), node)
            node.args.insert(0, self.code(self.machine, node))
            return self.generic_visit(node)
        self.generic_visit(node)
        function, arguments = ast.unparse(node.func), list(map(ast.unparse, node.args))
        if function == "len":
            return self.code(f"len(checked_.plain({arguments[0]}))", node)
        if function in ("max", "min") and len(arguments) == 2:
            return self.code(f"{function}(*arithmetic_.pair({', '.join(arguments)}))", node)
        if len(arguments) == 1 and not node.keywords and function != "range":  # perhaps a type
            kind = self.alias(int64) if function == "int" else function
            return self.code(f"{function}(arithmetic_.fitted({arguments[0]}, {kind}))", node)
        return node
