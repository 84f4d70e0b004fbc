"""Prints how many instructions it compared, then those to which a build of lines.c gives another
line than this interpreter does."""

import ctypes
import os
import sys
import types

# Long jumps in both directions, and long runs on one line.
AWKWARD = "def f(a):\n for x in a:" + "\n" * 70000 + "  g(" + "x.y," * 200 + "\n" * 300 + "a)\n"


class Lines(ctypes.Structure):
    _fields_ = [
        ("format", ctypes.c_int),
        ("first_line", ctypes.c_int32),
        ("data", ctypes.c_char_p),
        ("size", ctypes.c_size_t),
        ("pos", ctypes.c_size_t),
        ("overrun", ctypes.c_size_t),
        ("cut", ctypes.c_bool),
    ]


def walk(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk(constant)


def main():
    ours, theirs = ctypes.CDLL(sys.argv[1]).python_line, ctypes.pythonapi.PyCode_Addr2Line
    ours.argtypes, theirs.argtypes = (Lines, ctypes.c_int32), (ctypes.py_object, ctypes.c_int)
    line_format = min(sys.version_info.minor - 9, 2)
    with open(os.path.join(os.path.dirname(os.__file__), "asyncio/base_events.py")) as module:
        sources = [module.read(), AWKWARD]
    compared, differences = 0, []
    for code in (code for source in sources for code in walk(compile(source, "", "exec"))):
        table = code.co_linetable if line_format else code.co_lnotab
        lines = Lines(line_format, code.co_firstlineno, table, len(table))
        for at in range(-2, len(code.co_code), 2):
            compared += 1
            if ours(lines, at) != max(theirs(code, at), 0):
                differences.append(f"{code.co_name}+{at}: {ours(lines, at)}, {theirs(code, at)}")
    print(compared, *differences, sep="\n")


main()
