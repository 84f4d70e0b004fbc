"""For 3.9: burns CPU while its own frames are damaged in one way after another."""

import ctypes
import sys
import time

FRAME_BACK, CODE_NAME = 24, 112
SECRET = b"\xe4" * 8 + b"password" * 20  # As a string's state, its first byte says ASCII.


def burn_with(owner, offset, value):
    word = ctypes.c_size_t.from_address(id(owner) + offset)
    before, word.value = word.value, value
    end = time.thread_time() + 0.03
    while time.thread_time() < end:
        pass
    word.value = before


def in_circle():
    burn_with(sys._getframe(), FRAME_BACK, id(sys._getframe()))


def in_nowhere():
    burn_with(sys._getframe(), FRAME_BACK, 4096)


def in_secret():
    burn_with(in_secret.__code__, CODE_NAME, id(SECRET))


for _ in range(5):
    in_circle()
    in_nowhere()
    in_secret()
