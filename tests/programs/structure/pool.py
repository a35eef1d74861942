"""A pool whose last task is long. Leaving the block ends the workers by a signal."""
import multiprocessing
import time


def task(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        sum(range(10000))


if __name__ == "__main__":
    with multiprocessing.Pool(2) as pool:
        pool.map(task, [0.05] * 8 + [1.0], chunksize=1)
