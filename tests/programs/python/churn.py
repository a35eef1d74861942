"""Makes and frees code without pause, on two threads and in forked children. Each function's name, file and line
are made from one number, and it calls only the function of the same number."""
import os
import sys
import threading
import time
import warnings

warnings.simplefilter("ignore")
UNTIL = time.monotonic() + float(sys.argv[1])


def churn(number):
    while time.monotonic() < UNTIL:
        number = (number + 7) % 900 + 100
        source = "\n" * number + f"def inner_{number}(): return sum(n for n in range(300))\n"
        source += f"def outer_{number}(): return inner_{number}()\n"
        space = {}
        exec(compile(source, f"made_{number}.py", "exec"), space)
        space[f"outer_{number}"]()
        space.clear()


threads = [threading.Thread(target=churn, args=(start,)) for start in range(2)]
for thread in threads:
    thread.start()
while time.monotonic() < UNTIL:
    child = os.fork()
    if child == 0:
        UNTIL = time.monotonic() + 0.02
        churn(5)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
