"""Says "ready", and hangs in two threads."""

import os
import threading


class Loader(threading.Thread):
    def run(self):
        self.fill()

    def fill(self):
        threading.Event().wait()


def next_batch():
    os.write(1, b"ready\n")
    os.read(0, 1)


def train():
    next_batch()


Loader(daemon=True).start()
train()
