"""Alternates between loading data, in spawned workers, and waiting for a GPU.

Usage: train.py STEPS FILE...
Each FILE is a GPU's gpu_busy_percent, which it sets as its kernels would. It prints its pid and its
workers', and after its steps the seconds of loading. After each it waits for a line of input.
"""

import os
import pathlib
import subprocess
import sys
import time

WORKERS = 2
PHASE, PHASE_CPU = 0.4, 0.1  # A phase lasts until it has had both.


def spin():
    end, cpu_end = time.monotonic() + PHASE, time.process_time() + PHASE_CPU
    while time.monotonic() < end or time.process_time() < cpu_end:
        sum(range(2000))


def load_data():
    spin()


def wait_for_gpu():
    spin()  # As GPU runtimes do.


def work():
    print(os.getpid(), flush=True)
    for _ in sys.stdin:
        load_data()
        print(flush=True)


def next_batch(workers):
    for worker in workers:
        print(file=worker.stdin, flush=True)
    for worker in workers:
        worker.stdout.readline()


def set_busy(files, percent):
    for file in files:
        draft = file.with_name(".busy")
        draft.write_text(f"{percent}\n")
        draft.replace(file)


def train(steps, files):
    # The shell between only sleeps, so it has no CPU samples.
    command = ["/bin/sh", "-c", '"$@"; exit', "sh", sys.executable, __file__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen(command, **pipes) for _ in range(WORKERS)]
    set_busy(files, 97)
    print(os.getpid(), *(int(worker.stdout.readline()) for worker in workers), flush=True)
    sys.stdin.readline()
    loading = 0
    for _ in range(steps):
        set_busy(files, 2)
        began = time.monotonic()
        next_batch(workers)
        loading += time.monotonic() - began
        set_busy(files, 97)
        wait_for_gpu()
    print(loading, flush=True)
    sys.stdin.readline()
    for worker in workers:
        worker.communicate()


if sys.argv[1:]:
    train(int(sys.argv[1]), [pathlib.Path(path) for path in sys.argv[2:]])
else:
    work()
