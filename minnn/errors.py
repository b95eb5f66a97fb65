"""The errors that are minnn's own. Everything else raises the built-in that fits."""


class ShapeError(ValueError):
    """The shapes, or the axes, do not fit the operation."""


class DeviceError(RuntimeError):
    """Tensors are on different devices, a device is missing, or a kernel went wrong on it."""
