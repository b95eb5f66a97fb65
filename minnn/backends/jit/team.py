"""The threads that share out a launch's tasks.

The caller posts each launch on a *board* in memory. Every thread has a run of the tasks that is its
own, so that it meets the same data launch after launch, while that is still in its core's cache.
When those are gone it takes the others'. So nobody waits for a thread that is asleep or has lost
its core, unless that thread is in the middle of a task.

None of Numba's threading layers is used, so it does not matter which of them is installed.
"""

import ctypes
import os
import struct
import sys
import threading
from typing import Any

import numba
import numpy as np

from minnn.backends.jit.kernel import Kernel, inline
from minnn.backends.jit.llvm import atomic_add, atomic_read, atomic_write, call, words_at

# The places on the board lie 128 bytes apart, or a write to one would disturb its neighbours.
APART = 16
IN_USE, LAUNCH, DONE, UNCLAIMED = (n * APART for n in range(4))  # the last, once for each thread
#: A packed launch is its function's address, items, tasks and length in bytes, then its arguments.
HEADER = 32
#: A waiting thread looks at the board this often before it offers its core to another thread,
PATIENCE = 4000
#: and a helper that has done so this often, for about a millisecond, goes to sleep.
ROUNDS = 300


@inline
def take_tasks(board: Any, threads: int, me: int) -> int:
    """Do tasks until none is left, and return how many that was."""
    done = 0
    for turn in range(threads):
        owner = me + turn - (threads if me + turn >= threads else 0)
        place = UNCLAIMED + owner * APART
        while atomic_read(board, place) > 0:
            left = atomic_add(board, place, -1)
            if left <= 0:  # another thread was quicker
                break
            launch = board[LAUNCH]  # which cannot change while this task is not done
            function, items, tasks = words_at(launch)[0], words_at(launch)[1], words_at(launch)[2]
            task = tasks * (owner + 1) // threads - left
            call(function, launch + HEADER, items * task // tasks, items * (task + 1) // tasks)
            done += 1
        if me and not done:  # or a helper could pounce on others' tasks just before it sees its own
            return 0
    if done:
        atomic_add(board, DONE, done)
    return done


@Kernel
def lead(launch: int, length: int, board: Any, threads: int, give_way: int) -> None:
    """Run the packed launches in so many bytes at this address, each after the last."""
    # If another Python thread has the helpers, this one works alone.
    alone, end = atomic_add(board, IN_USE, 1) > 0 or threads == 1, launch + length
    while launch < end:
        function, items, tasks = words_at(launch)[0], words_at(launch)[1], words_at(launch)[2]
        if alone or tasks == 1:
            call(function, launch + HEADER, 0, items)
        else:
            board[LAUNCH], board[DONE] = launch, 0
            for owner in range(threads):
                own = tasks * (owner + 1) // threads - tasks * owner // threads
                atomic_write(board, UNCLAIMED + owner * APART, own)
            take_tasks(board, threads, 0)
            looks = 0
            while atomic_read(board, DONE) < tasks:
                looks += 1
                if looks % (50 * PATIENCE) == 0:
                    call(give_way)
        launch += words_at(launch)[3]
    atomic_add(board, IN_USE, -1)


@Kernel
def help_out(me: int, _: int, board: Any, threads: int, give_way: int) -> None:
    """Take tasks as they are posted, until none has come for a while."""
    looks = 0
    while looks < ROUNDS * PATIENCE:
        looks = 0 if take_tasks(board, threads, me) else looks + 1
        if looks % PATIENCE == PATIENCE - 1:
            call(give_way)


class Team:
    """The caller and its helpers: ``NUMBA_NUM_THREADS`` in all, by default one for each core."""

    def __init__(self) -> None:
        self.threads = int(numba.config.NUMBA_NUM_THREADS)
        self.board = np.zeros(UNCLAIMED + self.threads * APART, np.int64)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.board))  # a helper may outlive Python
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        address = ctypes.cast(give_way, ctypes.c_void_p).value
        self._packed = struct.pack("3q", self.board.ctypes.data, self.threads, address)
        # ctypes lets go of Python's global lock during a call, so the threads really run at once.
        kinds, text, number = [self.board, 0, 0], ctypes.c_char_p, ctypes.c_int64
        self._lead = ctypes.CFUNCTYPE(None, text, text, number)(lead.address(kinds))
        self._help_out = ctypes.CFUNCTYPE(None, text, number, number)(help_out.address(kinds))
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        """Threads do not survive a fork, so a new process gets its own when it first needs them."""
        self.board[:] = 0
        self._asleep: list[Any] = [
            threading.Thread(target=self._helper, args=[me], daemon=True).start
            for me in range(1, self.threads)
        ]

    def _helper(self, me: int) -> None:
        bell = threading.Semaphore(0)
        while True:
            self._help_out(self._packed, me, 0)
            self._asleep.append(bell.release)
            bell.acquire()

    def run(self, launches: bytes, shared: bool) -> None:
        """``shared`` says whether any of these launches has several tasks."""
        while shared and self._asleep:
            try:
                self._asleep.pop()()
            except IndexError:  # another Python thread has just woken the last one
                break
        self._lead(self._packed, launches, len(launches))
