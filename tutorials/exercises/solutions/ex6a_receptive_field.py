"""6a. How much does one unit see?

A unit after one 3x3 convolution depends on a patch 3 pixels wide, and after two on one 5 wide.
That width is its receptive field. Draw a row of pixels and a few layers to find the rule.
"""


def receptive_field(layers: list[tuple[int, int, int]]) -> int:
    """The width, in input pixels, that one output spans.

    ``layers`` holds (kernel_size, stride, dilation) of each convolution or pooling, first to last.
    """
    # BEGIN SOLUTION
    width, spacing = 1, 1
    for kernel_size, stride, dilation in layers:
        width += (kernel_size - 1) * dilation * spacing
        spacing *= stride
    return width
    # END SOLUTION
