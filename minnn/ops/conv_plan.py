"""A convolution's checks, its geometry and its choice of algorithms, all from shapes alone."""

import math

from minnn.backends.interface import Backend, Convolution, Shape, Window
from minnn.errors import ShapeError
from minnn.ops import windows
from minnn.ops.windows import Size2d

#: A batch that would need more scratch than this is convolved in pieces.
SCRATCH_BYTES = 64 * 2**20


class Plan:
    """The window, the result's shape, the algorithm of each pass, and the pieces of the batch."""

    def __init__(
        self,
        backend: Backend,
        x: Shape,
        weight: Shape,
        itemsize: int,
        stride: Size2d,
        padding: Size2d,
        dilation: Size2d,
        algorithm: str,
    ) -> None:
        if algorithm != "auto" and algorithm not in backend.CONVOLUTIONS:
            known = ", ".join(map(repr, ["auto", *backend.CONVOLUTIONS]))
            raise ValueError(f"conv2d: this device has no algorithm {algorithm!r}; it has {known}")
        if len(weight) not in (4, 5) or 0 in weight[-4:]:
            raise ShapeError(
                "conv2d: expected a weight of shape (F, C, kh, kw) or (N, F, C, kh, kw), "
                f"got {weight}"
            )
        self.window = Window(
            (weight[-2], weight[-1]),
            windows.pair("conv2d", "stride", stride, 1),
            windows.pair("conv2d", "dilation", dilation, 1),
            windows.pair("conv2d", "padding", padding, 0),
        )
        padded = windows.images("conv2d", x, self.window, self.window.border)
        if x[1] != weight[-3]:
            raise ShapeError(
                f"conv2d: the input {x} has {x[1]} channels but the weight {weight} expects "
                f"{weight[-3]}; images are (N, C, H, W), and in_channels must equal C"
            )
        if len(weight) == 5 and weight[0] != x[0]:
            raise ShapeError(f"conv2d: {x[0]} samples need {x[0]} filter banks, got {weight}")

        self.shape = (x[0], weight[-4], *self.window.places(padded))

        def choose(direction: str) -> Convolution:
            chosen = backend.choose_convolution(direction, padded, weight[-4:], self.window)
            return backend.CONVOLUTIONS[chosen if algorithm == "auto" else algorithm]

        def scratch(batch: int) -> int:
            piece = (batch, *padded[1:])
            copied = math.prod(piece) if any(self.window.border) or backend.PAD_COPIES else 0
            part = batch * math.prod(self.shape[1:]) if batch < x[0] else 0  # until it is copied
            return itemsize * (
                copied + part + self.forward.scratch(piece, weight[-4:], self.window)
            )

        self.forward, self.for_input, self.for_weight = map(choose, ("forward", "input", "weight"))
        self.batch = 1 if len(weight) == 5 else max(1, x[0])
        while self.batch > 1 and scratch(self.batch) > SCRATCH_BYTES:
            self.batch = (self.batch + 1) // 2
        self.scratch_bytes = scratch(self.batch)
        self.pieces = [slice(start, start + self.batch) for start in range(0, x[0], self.batch)]
