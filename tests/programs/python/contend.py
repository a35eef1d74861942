"""Two threads compute in Python, so each waits for the GIL half of the time."""
import threading
import time


def count():
    while time.thread_time() < 0.6:
        for cell in range(20000):
            pass


threads = [threading.Thread(target=count) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
