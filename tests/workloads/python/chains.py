"""Burns CPU at the ends of known call chains.

chains.py LIBRARY TRUTH ROUNDS [SCENE...] plays each scene once a round, or with 0 rounds until it
is killed. Each chain has a function in_SCENE. At its end, what Python itself says of the frames is
added to the file TRUTH.
"""

import asyncio
import ctypes
import functools
import itertools
import json
import os
import sys
import threading
import time

SECONDS = 0.007
LIBRARY, TRUTH, ROUNDS, *WANTED = sys.argv[1:]
native = ctypes.CDLL(LIBRARY)
Callback = ctypes.CFUNCTYPE(None)
told = set()


def tell(frame):
    chain = []
    while frame:
        chain.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno))
        frame = frame.f_back
    if tuple(chain) not in told:
        told.add(tuple(chain))
        with open(TRUTH, "a") as out:
            out.write(json.dumps(chain[::-1]) + "\n")


def spin(seconds=SECONDS):
    tell(sys._getframe(1))
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        total = 0
        for number in range(2000):  # The loop.
            total += number  # Its body.


def in_plain():
    def nested():
        spin()

    (lambda: nested())()


def decorate(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


class Base:
    def __init__(self):
        self.keeps = lambda: self  # Which moves `self` into a cell.
        self.value  # noqa: B018

    @property
    def value(self):
        return self[0]

    def __getitem__(self, index):
        return self.method()

    def method(self):
        self.of_class()


class Derived(Base):
    def method(self):
        Base.method(self)

    @classmethod
    def of_class(cls):
        cls.static()

    @staticmethod
    @decorate
    def static():
        spin()


def in_classes():
    Derived()


class Source:
    def produce(self):
        yield spin()

    def relay(self):
        yield from self.produce()


def in_generator():
    for _ in Source().relay():
        pass


async def awaited():
    await asyncio.sleep(0)
    spin()


async def in_task():
    await awaited()


def play_task():
    asyncio.run(in_task())


async def tidy():
    try:
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        spin()


async def in_cancel():
    await tidy()


async def cancel():
    task = asyncio.create_task(in_cancel())
    await asyncio.sleep(0)
    task.cancel()
    await task


def play_cancel():
    asyncio.run(cancel())


def in_sort():
    sorted([0], key=lambda _: spin())


def in_c():
    native.c_spin(ctypes.c_double(SECONDS))


def called_back_again():
    spin()


def called_back():
    native.c_outer(Callback(called_back_again))


def in_callback():
    native.c_outer(Callback(called_back))


def in_c_thread():
    spin()


def play_c_thread():
    native.c_thread(Callback(in_c_thread))


def in_kernel():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        os.urandom(1 << 16)


def in_thread():
    spin()


def in_thread_without_gil():
    native.c_spin(ctypes.c_double(SECONDS))


def play_thread():
    threads = [threading.Thread(target=run) for run in (in_thread, in_thread_without_gil)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_fork():
    spin()


def play_fork():
    """The worker is an orphan, as a daemon is."""
    reader, writer = os.pipe()
    if not os.fork():
        if not os.fork():
            in_fork()
        os._exit(0)
    os.close(writer)
    os.wait()
    os.read(reader, 1)
    os.close(reader)


def in_text():
    source = "def größe():\n 函数()\ndef 函数():\n spin()\ngröße()"
    exec(compile(source, "/données/🐍.py", "exec"), {"spin": spin})


def descend(depth):
    return descend(depth - 1) if depth else spin()


def in_deep():
    descend(400)


def in_too_deep():
    sys.setrecursionlimit(2000)
    descend(1100)


def even():
    spin(SECONDS / 4)


def odd():
    spin(SECONDS / 4)


def in_reuse():
    """Code is made and freed, so that the same addresses hold different names."""
    for number in range(4):
        scope = {"then": odd if number % 2 else even}
        exec(compile(f"def made_{number}(): then()", f"made_{number}.py", "exec"), scope)
        scope.popitem()[1]()


def in_numpy():
    import numpy

    numbers = numpy.linspace(0, 1, 1 << 18)
    end = time.thread_time() + 3 * SECONDS
    while time.thread_time() < end:
        numpy.sin(numbers, out=numbers)


def in_sleep():
    time.sleep(0.1)


def in_crowd():
    done = threading.Event()
    for _ in range(500):
        threading.Thread(target=done.wait).start()
    spin()
    done.set()


def in_subinterpreter():
    from concurrent import interpreters

    other = interpreters.create()
    other.exec("def count():\n for _ in range(500000): pass\ncount()")
    other.close()


def in_worker():
    spin(0.2)


def play_worker():
    import multiprocessing

    worker = multiprocessing.get_context("spawn").Process(target=in_worker)
    worker.start()
    worker.join()


def main():
    for _ in range(int(ROUNDS)) if int(ROUNDS) else itertools.count():
        for scene in WANTED:
            (globals().get(f"play_{scene}") or globals()[f"in_{scene}"])()


if __name__ == "__main__":
    main()
