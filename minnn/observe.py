"""The one hook through which teaching tools watch the library at work."""

from collections.abc import Callable
from typing import Any, Literal, Self

type Event = Literal["layer", "forward", "backward", "update", "launch", "copy", "allocate", "note"]
type Work = Callable[..., Any]


class Observer:
    """Watches all the work that is done inside its ``with`` block.

    ========  ======================  ====================================================
    event     name                    the work
    ========  ======================  ====================================================
    layer     its class's             the layer's ``forward`` method
    forward   the op's                ``(backend, *arrays) -> (array, gradient functions)``
    backward  the op's                ``(grad) -> array``, one of those gradient functions
    update    the optimizer's         ``(...) -> list`` of the parameters' new arrays
    launch    the kernel's            ``(Launch) -> (reads, writes)``, or None on a GPU
    copy      "to_device", "to_host"  ``(destination, source) -> None``
    allocate  the device's            ``(count, dtype) -> memory``, if the pool has none
    note      a sentence              ``() -> None``
    ========  ======================  ====================================================
    """

    #: Whether every layer and op must really be called, in order: no replay, no shortcuts.
    needs_every_op = False

    def wrap(self, event: Event, name: str, work: Work) -> Work:
        """Return what to call in place of ``work``."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        observers.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        observers.remove(self)


observers: list[Observer] = []


def watched(event: Event, name: str, work: Work) -> Work:
    """Return ``work`` as the observers want it done: unchanged, when there are none."""
    for observer in observers:
        work = observer.wrap(event, name, work)
    return work


def note(sentence: str) -> None:
    """Tell the observers about a decision that explains what they see."""
    watched("note", sentence, lambda: None)()
