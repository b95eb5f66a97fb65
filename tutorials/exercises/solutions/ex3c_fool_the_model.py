"""3c. A gradient for the picture.

Training asks how the weights should change to lower the loss. Ask instead how the pixels should
change to raise it. A small step that way, in every pixel at once, fools most classifiers: this is
the fast gradient sign method.
"""

import minnn
from minnn import Tensor, nn


def fool(model: nn.Layer, images: Tensor, labels: Tensor, step: float) -> Tensor:
    """Move each pixel by ``step``, up or down, whichever raises the cross-entropy.

    Keep the pixels within [0, 1]. Leave ``images`` as you found it, with no gradient.
    """
    # BEGIN SOLUTION
    pixels = Tensor(images, device=images.device, requires_grad=True)
    minnn.cross_entropy(model(pixels), labels).backward()
    assert pixels.grad is not None
    moved = images + step * minnn.sign(pixels.grad)
    return minnn.minimum(minnn.maximum(moved, 0), 1)
    # END SOLUTION
