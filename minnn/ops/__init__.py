"""The mathematics: each op's checks, its forward and its backward, written once for all devices.

An op is a function ``op(backend, *arrays, **options)``. It returns its result and, for each input,
a function from the result's gradient to that input's gradient (or no functions, if the result has
no gradient). Those functions are closures, so what they mention is what the graph keeps, and one
that no input needs is never called. A gradient may be left in the broadcast shape: autograd sums
it back down.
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
