"""NVTX ranges or ITT tasks, as the argument says."""
import sys
import threading
import time

if sys.argv[1] == "nvtx":
    import nvtx
    outer = nvtx.annotate("step")
    inner = nvtx.annotate("solve", domain="physics")
    started = nvtx.start_range("whole")
else:
    import ittapi
    outer = ittapi.task("step")
    inner = ittapi.task("solve", domain="physics")

for step in range(7):
    with outer:
        for turn in range(3):
            with inner:
                time.sleep(0.01)

if sys.argv[1] == "nvtx":
    threading.Thread(target=nvtx.end_range, args=(started,)).start()
