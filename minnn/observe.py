"""The one hook through which tools such as the profiler watch the library at work.

The library writes ``watched(event, name, work)(...)`` where it means ``work(...)``. Unless a tool
is switched on, those are the same, so you can read past it.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Literal, Self

type Event = Literal[
    "layer", "forward", "backward", "update", "launch", "compile", "copy", "allocate", "note"
]
type Work = Callable[..., Any]


class Observer:
    """Watches all the work that this thread does inside its ``with`` block.

    ========  ======================  ====================================================
    event     name                    the work
    ========  ======================  ====================================================
    layer     its class's             the layer's ``forward`` method
    forward   the op's                ``(backend, *arrays) -> (array, gradient functions)``
    backward  the op's                ``(grad) -> array``, one of those gradient functions
    update    the optimizer's         a backend's ``update``, for one parameter
    launch    the kernel's            ``(Launch) -> (reads, writes)``, or None on a GPU
    compile   the kernel's            compiling it, or loading it from the disk, in a launch
    copy      "to_device", "to_host"  ``(destination, source) -> None``
    allocate  the device's            ``(count, dtype) -> memory``, if the pool has none
    note      a sentence              ``() -> None``
    ========  ======================  ====================================================
    """

    #: Whether every layer and op must really be called, so that ``fit`` cannot replay a step.
    needs_every_op = False

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        """Return what to call in place of ``work``."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        _observers.set((*observers(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _observers.set(tuple(each for each in observers() if each is not self))


_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())
#: ``observers()`` are those that watch this thread.
observers = _observers.get
#: The layer whose ``forward`` this thread is running, if any.
running_layer: ContextVar[Any] = ContextVar("running_layer", default=None)


def watched(event: Event, name: str, work: Work) -> Work:
    """Return ``work`` as the observers want it done: unchanged, when there are none."""
    for observer in observers():
        work = observer.wrap(event, name, work)
    return work


def note(sentence: str) -> None:
    """Tell the observers about a decision that explains what they see."""
    watched("note", sentence, lambda: None)()
