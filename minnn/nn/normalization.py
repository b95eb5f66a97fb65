"""Layers that rescale their input by its own statistics."""

from minnn.backends import backend_for
from minnn.backends.interface import Array
from minnn.errors import ShapeError
from minnn.functional.creation import ones, zeros
from minnn.functional.elementwise import sqrt
from minnn.functional.network import local_response_norm
from minnn.nn.layer import Layer, Parameter
from minnn.ops import checks
from minnn.ops.normalize import batch_norm
from minnn.tensor import Operand, Tensor, apply, as_tensor, promote


class _BatchNorm(Layer):
    _shapes: str
    _ranks: tuple[int, ...]

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        name = type(self).__name__
        self.num_features = checks.count(name, "num_features", num_features)
        if momentum is None or not (eps > 0 and 0 <= momentum <= 1):
            raise ValueError(f"{name}: needs eps > 0 and momentum in [0, 1], got {eps}, {momentum}")
        self.eps = checks.number(name, "eps", eps)
        self.momentum = checks.number(name, "momentum", momentum)
        self.weight = Parameter(ones(num_features))
        self.bias = Parameter(zeros(num_features))
        self.running_mean = zeros(num_features)
        self.running_var = ones(num_features)
        self.num_batches_tracked = zeros((), dtype="int64")

    def forward(self, x: Operand) -> Tensor:
        name, x = type(self).__name__, as_tensor(x)
        checks.floats(name, x._array)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise ShapeError(
                f"{name}: expected {self._shapes} with C = {self.num_features}, got {x.shape}"
            )
        if not self.training:
            channels = (-1,) + (1,) * (x.ndim - 2)
            scale = (self.weight / sqrt(self.running_var + self.eps)).reshape(channels)
            return (x - self.running_mean.reshape(channels)) * scale + self.bias.reshape(channels)
        count = x.size // self.num_features
        if count < 2:
            raise ShapeError(
                f"{name}: one value per channel has no variance, and the input is {x.shape}; "
                "train on batches of two or more, and call model.eval() to predict"
            )
        statistics: list[Array] = []
        operands = promote(x, self.weight, self.bias)
        y = apply(batch_norm, *operands, eps=self.eps, statistics=statistics)
        self._follow(self.running_mean, statistics[0], 1)
        self._follow(self.running_var, statistics[1], count / (count - 1))  # the unbiased estimate
        self.num_batches_tracked += 1
        return y

    def _follow(self, running: Tensor, batch: Array, correction: float) -> None:
        real = running.dtype.type
        running._array = backend_for(running.device).map(
            lambda old, new, keep, take: (old * keep + new * take).astype(old.dtype),
            running._array, batch, real(1 - self.momentum), real(self.momentum * correction),
        )  # fmt: skip


class BatchNorm1d(_BatchNorm):
    """``(x - mean) / sqrt(variance + eps) * weight + bias`` for each C of (N, C) or (N, C, L).

    Training uses the batch's mean and variance, and moves ``running_mean`` and ``running_var``
    toward them by ``momentum``. Evaluation uses those. ``weight`` starts at 1 and ``bias`` at 0.
    """

    _shapes, _ranks = "(N, C) or (N, C, L)", (2, 3)


class BatchNorm2d(_BatchNorm):
    """``BatchNorm1d`` for images (N, C, H, W): one mean and variance for each channel."""

    _shapes, _ranks = "(N, C, H, W)", (4,)


class LocalResponseNorm(Layer):
    """``x / (k + alpha * mean(x * x)) ** beta``, the mean over ``size`` neighbouring channels."""

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        self.size = checks.count("LocalResponseNorm", "size", size)
        self.alpha, self.beta, self.k = alpha, beta, k

    def forward(self, x: Operand) -> Tensor:
        return local_response_norm(x, self.size, self.alpha, self.beta, self.k)
