"""Rank 1 has more to do. Two functions make the same call."""
import time

from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(5000))


def interior():
    spin(0.01)
    WORLD.Barrier()  # interior


def boundary():
    spin(0.03 * WORLD.rank)


def meet():
    WORLD.Barrier()  # meet


for step in range(30):
    interior()
    boundary()
    meet()
