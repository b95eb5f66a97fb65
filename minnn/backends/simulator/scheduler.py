"""The simulator's scheduler. Blocks run one after another, and within a block each thread runs in
turn up to its next barrier."""

from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, njit, types
from numba.extending import intrinsic

from minnn.backends.simulator.checked import (
    BARRIER,
    MACHINE,
    OPTIONS,
    PHASE,
    THREAD,
    Stop,
    internal,
    report,
    turn,
)
from minnn.backends.simulator.rewrite import DONE, rewritten

#: Room for the arguments and variables of one waiting thread, in 8-byte words.
SEAT_WORDS = 2048
#: The blocks of a launch share this many phases equally, so that a touch also tells its block.
PHASES = 2**33 - 2


@cache
def scheduler(function: Any, argument_types: tuple[Any, ...]) -> Any:
    """Compile ``(machines, seats, number of blocks, arguments)`` for one kernel."""
    thread = rewritten(function)
    run = thread.run

    def straight_through(machines: Any, seats: Any, blocks: int, arguments: Any) -> None:
        machine = machines[0]
        for block in range(blocks):
            for number in range(_enter_block(machine, block, blocks)):
                _enter_thread(machine, number)
                run(machines, *arguments)

    def barrier_by_barrier(machines: Any, seats: Any, blocks: int, arguments: Any) -> None:
        machine, fresh = machines[0], run(machines, *arguments)
        for block in range(blocks):
            threads, barrier, starting = _enter_block(machine, block, blocks), -1, True
            while barrier != DONE:
                for number in range(threads):
                    _enter_thread(machine, number)
                    reached = next(_seated(seats, number, fresh, starting))
                    if number and reached != barrier:
                        report(machine, BARRIER, reached, barrier)
                        raise Stop
                    barrier = reached
                machine.phase += PHASE
                starting = False

    signature = (from_dtype(MACHINE)[::1], types.int64[::1], types.int64)
    strategy = barrier_by_barrier if thread.has_barriers else straight_through
    compiler = njit(nogil=True, **OPTIONS)(strategy)
    return compiler.compile((*signature, types.BaseTuple.from_types(argument_types)))


@internal
def _enter_block(machine: Any, block: int, blocks: int) -> int:
    rest, machine.blockIdx_x = divmod(block, machine.gridDim_x)
    machine.blockIdx_z, machine.blockIdx_y = divmod(rest, machine.gridDim_y)
    machine.phase = machine.block_start = (1 + PHASES // blocks * block) * PHASE
    machine.is_last_block = block == blocks - 1
    return int(machine.blockDim_x * machine.blockDim_y * machine.blockDim_z)


@internal
def _enter_thread(machine: Any, thread: int) -> None:
    turn(machine)
    machine.thread, machine.me, machine.waits = thread, machine.phase + thread * THREAD, 0
    rest, machine.threadIdx_x = divmod(np.uint32(thread), np.uint32(machine.blockDim_x))
    machine.threadIdx_z, machine.threadIdx_y = divmod(rest, np.uint32(machine.blockDim_y))


@intrinsic
def _seated(context: Any, seats: Any, number: Any, fresh: Any, starting: Any) -> Any:
    """Thread ``number``'s generator, where it lies in ``seats``: a copy of ``fresh`` if starting.

    Numba's own list of generators would copy each one out and back at every barrier.
    """

    def generate(target: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = values[2].type
        if target.get_abi_sizeof(target.get_data_type(fresh)) > 8 * SEAT_WORDS:
            raise TypeError("this kernel has too many arrays and variables for 'sim'")
        memory = target.make_array(seats)(target, builder, values[0]).data
        seat = builder.gep(builder.bitcast(memory, pointer), [values[1]])
        with builder.if_then(values[3]):
            builder.store(builder.load(values[2]), seat)
        return seat

    return fresh(seats, types.int64, fresh, types.boolean), generate
