"""Calls HIP from two Python functions, for each line of input: train.py LIBRARY."""

import ctypes
import sys

hip = ctypes.CDLL(sys.argv[1])
number = ctypes.c_int()


def forward():
    hip.hipRuntimeGetVersion(ctypes.byref(number))


def backward():
    hip.hipRuntimeGetVersion(ctypes.byref(number))


print(0, flush=True)
for line in sys.stdin:
    for _ in range(int(line)):
        forward()
        backward()
        backward()
    print(0, flush=True)
