"""Runs a program from a FUSE mount that stops answering when the program is opened again.

Run it in a mount namespace of its own: stalling_fs.py MOUNT_POINT PROGRAM ARGUMENT...
"""

import ctypes
import errno
import os
import pathlib
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
FOREVER, KEEP_CACHE = 10**6, 2


def attributes(node, size):
    mode = 0o40755 if node == 1 else 0o100755
    return struct.pack("<6Q10I", node, size, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 0, 0)


def serve(device, content, program_pid):
    while True:
        request = os.read(device, 1 << 20)
        _, call, unique, node, _, _, pid = struct.unpack_from("<IIQQIII", request)
        status, body = 0, b""
        if call in (FORGET, BATCH_FORGET, INTERRUPT) or (call == OPEN and pid != program_pid):
            continue
        if call == INIT:
            body = struct.pack("<4I2HI", 7, 31, 1 << 17, 0, 0, 0, 4096).ljust(64, b"\0")
        elif call == LOOKUP:
            body = struct.pack("<4Q2I", 2, 0, FOREVER, FOREVER, 0, 0) + attributes(2, len(content))
        elif call == GETATTR:
            body = struct.pack("<Q2I", FOREVER, 0, 0) + attributes(node, len(content))
        elif call == OPEN:
            body = struct.pack("<Q2I", 0, KEEP_CACHE, 0)
        elif call == READ:
            _, offset, size = struct.unpack_from("<QQI", request, 40)
            body = content[offset : offset + size]
        else:
            status = -errno.ENOSYS
        os.write(device, struct.pack("<IiQ", 16 + len(body), status, unique) + body)


def main(mount_point, program, *arguments):
    libc = ctypes.CDLL(None, use_errno=True)
    content = pathlib.Path(program).read_bytes()
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
    if libc.mount(b"stalling", mount_point.encode(), b"fuse", 0, options.encode()):
        sys.exit(f"mount: {os.strerror(ctypes.get_errno())}")
    program_pid = os.getpid()
    if os.fork():
        os.execv(f"{mount_point}/stalling", ["stalling", *arguments])
    libc.prctl(1, 9)  # It is killed when the program ends, which releases all who wait.
    os.closerange(0, 3)
    serve(device, content, program_pid)


if __name__ == "__main__":
    main(*sys.argv[1:])
