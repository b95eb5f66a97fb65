"""Count what a GPU's memory would have to do for a kernel.

A *warp* is 32 consecutive threads of a block, which a GPU runs in step. A *request* is what they
ask for at one place in the source, on the same visit to that place since the last barrier.

- Global memory serves a request in aligned *sectors* of 32 bytes.
- Shared memory has 32 *banks* of 4-byte words, and in one *pass* each bank serves one word. Every
  pass of a request after its first is a *bank conflict*.

The simulator runs a warp's threads one after another. So each place keeps a chain of its requests,
which the warp's first thread starts and the others follow.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray, cfunc, from_dtype, types

from minnn.backends.simulator import Request, Traffic
from minnn.backends.simulator.checked import MACHINE, THREAD, TOO_LONG, internal
from minnn.backends.simulator.rewrite import sites

WARP = BANKS = 32
SECTOR_BYTES, WORD_BYTES = 32, 4
#: The most requests that one warp may make between two barriers.
MAX_REQUESTS = 2**20


def _record(numbers: str, vector: str) -> np.dtype[Any]:
    return np.dtype([*((name, np.int64) for name in numbers.split()), (vector, np.int64, WARP)])


#: A place in the source: its latest visitor, its chain of requests, and its totals.
PLACE = _record("thread first next sectors passes conflicts example itemsize", "addresses")
#: The distinct sectors or words of a request.
REQUEST = _record("next count passes", "units")


@internal
def _new_request(machine: Any, requests: Any) -> Any:
    """The number of an empty request. Those of earlier warps are used again."""
    if machine.warp != machine.me // THREAD // WARP:
        machine.warp, machine.in_use = machine.me // THREAD // WARP, 0
    if machine.in_use == MAX_REQUESTS:
        machine.fault = TOO_LONG
    number = machine.in_use % MAX_REQUESTS
    machine.in_use += 1
    requests[number].count = requests[number].passes = 0
    return number


def _count(
    machine: Any, places: Any, chains: Any, site: int, address: int, itemsize: int, is_shared: int
) -> None:
    """Add one thread's access to its warp's request."""
    place, requests = carray(places, site + 1)[site], carray(chains, MAX_REQUESTS)
    thread = machine.me // THREAD  # which also tells one phase from another
    warp = thread // WARP
    if place.thread // WARP != warp:
        place.first = _new_request(machine, requests)
    if place.thread != thread:
        place.thread, place.next = thread, place.first
        if place.example in (0, warp):
            place.example, place.itemsize, place.addresses[thread % WARP] = warp, itemsize, address
    request = requests[place.next]
    if not request.count:
        request.next = _new_request(machine, requests)
    place.next = request.next
    if machine.fault:
        return

    unit, rivals = address // (WORD_BYTES if is_shared else SECTOR_BYTES), 0
    for earlier in range(request.count - 1, -1, -1):
        if request.units[earlier] == unit:
            return
        rivals += (request.units[earlier] - unit) % BANKS == 0
    request.units[request.count] = unit
    request.count += 1
    if not is_shared:
        place.sectors += 1
    elif rivals == request.passes:
        request.passes += 1
        place.passes += 1
        place.conflicts += rivals > 0


@cache
def _counter() -> Any:
    """Kernels call this through its address, so it is compiled only if something is profiled."""
    pointers = (types.CPointer(from_dtype(record)) for record in (PLACE, REQUEST))
    return cfunc(types.void(from_dtype(MACHINE), *pointers, *[types.int64] * 4))(_count)


class Counter:
    """The counts of one launch."""

    def __init__(self, machine: Any) -> None:
        self.places, self.chains = np.zeros(len(sites), PLACE), np.empty(MAX_REQUESTS, REQUEST)
        machine["counter"] = _counter().address
        machine["places"], machine["chains"] = self.places.ctypes.data, self.chains.ctypes.data

    def fill_in(self, traffic: Traffic) -> None:
        totals = (int(self.places[name].sum()) for name in ("sectors", "passes", "conflicts"))
        traffic.sectors, traffic.passes, traffic.bank_conflicts = totals
        for site in self.places["example"].nonzero()[0]:
            place, (_, line, code) = self.places[site], sites[site]
            addresses = {lane: at for lane, at in enumerate(place["addresses"].tolist()) if at}
            start = min(addresses.values()) // (BANKS * WORD_BYTES) * (BANKS * WORD_BYTES)
            addresses = {lane: at - start for lane, at in addresses.items()}
            memory = "shared" if place["passes"] else "global"
            traffic.requests += (Request(line, code, memory, int(place["itemsize"]), addresses),)
