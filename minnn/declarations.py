"""What the core has to know of PyTorch's spellings. None of it is needed to understand the core.

``spellings/`` attaches its methods to Tensor and Layer from outside, where editors and mypy cannot
see them. So the two base classes here list their names. At run time they are empty.
"""

import math
from typing import TYPE_CHECKING, Any, Self


class Device(str):
    """A device's name, which in PyTorch is ``device.type``."""

    __slots__ = ()

    @property
    def type(self) -> str:
        return str(self)


class Size(int):
    """A tensor's number of elements. Called, as in PyTorch, it gives the shape or one length."""

    shape: tuple[int, ...]

    def __new__(cls, shape: tuple[int, ...]) -> Self:
        size = super().__new__(cls, math.prod(shape))
        size.shape = shape
        return size

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Listed[T](list[T]):
    """A list that ``next`` can take items off, since PyTorch's ``parameters()`` is an iterator."""

    def __next__(self) -> T:
        if not self:
            raise StopIteration
        return self.pop(0)


class TensorSpellings[T]:
    __slots__ = ()

    if TYPE_CHECKING:
        data: T
        mT: T
        is_cuda: bool
        is_xpu: bool
        is_leaf: bool
        grad_fn: object

        def _tensor(self, *arguments: Any, **options: Any) -> T: ...
        def _other(self, *arguments: Any, **options: Any) -> Any: ...

        abs = abs_ = add = add_ = all = any = argmin = argsort = bmm = bool = broadcast_to = _tensor
        ceil = clamp = clamp_ = clip = clip_ = contiguous = copy_ = cos = cpu = cuda = _tensor
        cumsum = div = div_ = dot = double = eq = exp = exp_ = expand = expand_as = fill_ = _tensor
        flatten = flip = float = floor = gather = ge = gt = index_select = int = isnan = _tensor
        le = log = log1p = log_softmax = long = lt = masked_fill = masked_fill_ = matmul = _tensor
        maximum = minimum = mm = mul = mul_ = multinomial = ne = neg = neg_ = new_ones = _tensor
        new_zeros = norm = normal_ = outer = permute = pow = pow_ = relu = relu_ = repeat = _tensor
        repeat_interleave = requires_grad_ = roll = round = rsqrt = scatter = scatter_ = _tensor
        sigmoid = sigmoid_ = sign = sin = softmax = sqrt = sqrt_ = square = squeeze = std = _tensor
        sub = sub_ = swapaxes = t = tanh = tanh_ = tile = to = transpose = tril = tril_ = _tensor
        triu = triu_ = type = type_as = uniform_ = unsqueeze = var = view = view_as = _tensor
        detach_ = isfinite = log2 = log10 = logsumexp = new_full = new_tensor = nonzero = _tensor
        zero_ = _tensor
        allclose = chunk = dim = equal = nelement = numel = sort = split = tolist = topk = _other
        histogram = unbind = _other


class LayerSpellings:
    if TYPE_CHECKING:

        def _same(self, *arguments: Any, **options: Any) -> Self: ...
        def _other(self, *arguments: Any, **options: Any) -> Any: ...

        apply = cpu = cuda = double = float = requires_grad_ = to = _same
        add_module = buffers = children = modules = named_buffers = named_children = _other
        named_modules = register_buffer = register_parameter = _other
