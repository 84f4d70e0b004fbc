"""A data loader: workers make batches for one consumer, and each batch needs a shared lock.

Now and then the first worker sleeps while it holds the lock. Usage: loader.py STALLS
It prints the pids of the consumer and of each worker, and after its work the seconds that the
stalls took. After each of the two it waits for a line, or the end of its input.
"""

import multiprocessing
import sys
import time

WORKERS = 4
STALL = 0.4
BATCHES_BETWEEN_STALLS = 5


def decode():
    return sum(i * i for i in range(20_000))


def refresh_index(stalled):
    began = time.monotonic()
    time.sleep(STALL)
    stalled.value += time.monotonic() - began


def look_up(lock, stall, holding, stalled):
    with lock:
        if stall:
            holding.release()
            refresh_index(stalled)


def work(orders, batches, lock, holding, stalled):
    while (stall := orders.recv()) is not None:
        look_up(lock, stall, holding, stalled)
        batches.put(decode())


def next_batch(batches):
    return batches.get()


def train(orders, batches, holding, stall):
    orders[0].send(stall)
    if stall:
        holding.acquire()
    for order in orders[1:]:
        order.send(False)
    for _ in orders:
        next_batch(batches)


def main():
    context = multiprocessing.get_context("fork")
    batches, holding, stalled = context.Queue(), context.Semaphore(0), context.RawValue("d")
    shared = (batches, context.Lock(), holding, stalled)
    pipes = [context.Pipe(duplex=False) for _ in range(WORKERS)]
    workers = [context.Process(target=work, args=(p, *shared)) for p, _ in pipes]
    for worker in workers:
        worker.start()
    orders = [order for _, order in pipes]
    print(context.current_process().pid, *(worker.pid for worker in workers), flush=True)
    sys.stdin.readline()
    for _ in range(int(sys.argv[1])):
        for step in range(BATCHES_BETWEEN_STALLS, -1, -1):
            train(orders, batches, holding, stall=not step)
    print(stalled.value, flush=True)
    sys.stdin.readline()
    for order, worker in zip(orders, workers, strict=True):
        order.send(None)
        worker.join()


main()
