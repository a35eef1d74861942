"""Holds 80 MB of zeros, 40 MB of ones and 24 MB in small arrays."""

import numpy


def grid():
    return numpy.zeros((1000, 10_000))


def weights():
    return numpy.ones(5_000_000)


def rows():
    return [numpy.arange(1000.0) for _ in range(3000)]


held = grid(), weights(), rows()
