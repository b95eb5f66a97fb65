"""The mathematics: each op's checks, its forward and its backward, written once for all devices.

An *op* (operation) is a function ``op(backend, *arrays, **options)``. It returns its result and,
for each input, a *gradient function*, from the gradient of the result to the gradient of that
input. (A result with no gradient, such as a comparison's, comes with none.) Those functions are
closures, so the arrays that they mention are what the graph keeps. A gradient may be left in the
broadcast shape: autograd sums it back down.
"""

from collections.abc import Callable, Sequence

from minnn.backends.interface import Array, Gradient

type Result = tuple[Array, Sequence[Gradient]]
type Op = Callable[..., Result]


def unchanged(grad: Array) -> Array:
    """The gradient of an input that the op passes straight on."""
    return grad


def once[T](work: Callable[[Array], T]) -> Callable[[Array], T]:
    """Let the gradient functions of one op share work on the gradient that they are all given."""
    done: list[T] = []

    def shared(grad: Array) -> T:
        if not done:
            done.append(work(grad))
        return done[0]

    return shared
