"""Runs the same work for a quarter of a second in each way that Python has to run code."""
import asyncio
import ctypes
import multiprocessing
import threading
import time


def work():
    until = time.thread_time() + 0.25
    while time.thread_time() < until:
        sum(range(20000))


def generator():
    yield work()


def consume():
    list(generator())


async def coroutine():
    await asyncio.sleep(0)
    work()


async def awaiting():
    await coroutine()


def in_thread():
    work()


def in_child():
    work()


def recurse(depth):
    return recurse(depth - 1) if depth else work()


def compare(one, other):
    work()
    return 0


def sort_in_c():
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


class Mesh:
    def __init__(self, is_slow):
        if is_slow:
            work()


def build():
    for turn in range(100):
        Mesh(turn == 99)


def nap():
    time.sleep(0.25)  # nap


if __name__ == "__main__":
    consume()
    asyncio.run(awaiting())
    for runner in [threading.Thread(target=in_thread), multiprocessing.get_context("fork").Process(target=in_child)]:
        runner.start()
        runner.join()
    exec("def made():\n    work()\nmade()")
    recurse(300)
    sort_in_c()
    build()
    nap()
