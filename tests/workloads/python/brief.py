"""Lives for 200 ms of CPU time, the interpreter's own start included."""

import time


def work():
    while time.process_time() < 0.2:
        sum(range(1000))


work()
