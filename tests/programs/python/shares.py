"""Spends 60, 30 and 10% of its time in three functions. Each line that a test looks for is marked."""
import sys
import time

import numpy

SECONDS = float(sys.argv[1])


class Grid:
    def relax(self, until):
        while time.process_time() < until:
            total = 0
            for cell in range(20000): total += cell * cell  # relax


def transform(until):
    values = numpy.linspace(0, 1, 200000)
    while time.process_time() < until:
        numpy.sin(values)  # transform


def étalonner(until):
    while time.process_time() < until:
        sum(range(50000))  # étalonner


Grid().relax(time.process_time() + 0.6 * SECONDS)
transform(time.process_time() + 0.3 * SECONDS)
étalonner(time.process_time() + 0.1 * SECONDS)
