"""Prints the seconds that fixed work takes, or with "calls", the nanoseconds of one mpi4py call."""
import statistics
import sys
import time

import numpy
from numpy.typing import NDArray


def descend(depth: int, values: NDArray[numpy.float64]) -> float:
    if depth:
        return descend(depth - 1, values)
    return sum(cell * 0.5 for cell in range(20000)) + float(numpy.sin(values).sum())


def work() -> float:
    values = numpy.linspace(0, 1, 50000)
    start = time.perf_counter()
    for _ in range(500):
        descend(10, values)
    return time.perf_counter() - start


def calls() -> float:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    sent, received = numpy.ones(1), numpy.zeros(1)
    times = []
    for _ in range(200):
        start = time.perf_counter()
        for _ in range(1000):
            requests = [world.Irecv(received, 0), world.Isend(sent, 0)]
            MPI.Request.Waitall(requests)
        times.append((time.perf_counter() - start) / 3000 * 1e9)
    return statistics.median(times)


print("result", calls() if sys.argv[1:] == ["calls"] else work())
