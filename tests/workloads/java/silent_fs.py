"""Runs a command beside a FUSE mount whose files open, and then never give a byte.

Run it in a mount namespace of its own: silent_fs.py MOUNT_POINT COMMAND...
"""

import ctypes
import errno
import os
import struct
import sys

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42


def attributes(node):
    mode = 0o40755 if node == 1 else 0o100644
    return struct.pack("<6Q10I", node, 4096, 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 0, 0)


def serve(device):
    while True:
        _, call, unique, node = struct.unpack_from("<IIQQ", os.read(device, 1 << 20))
        if call in (FORGET, BATCH_FORGET, INTERRUPT, READ):
            continue
        body = {
            INIT: struct.pack("<4I2HI", 7, 31, 1 << 17, 0, 0, 0, 4096).ljust(64, b"\0"),
            LOOKUP: struct.pack("<4Q2I", 2, 0, 1000, 1000, 0, 0) + attributes(2),
            GETATTR: struct.pack("<Q2I", 1000, 0, 0) + attributes(node),
            OPEN: bytes(16),
        }.get(call, b"")
        status = 0 if body else -errno.ENOSYS
        os.write(device, struct.pack("<IiQ", 16 + len(body), status, unique) + body)


libc = ctypes.CDLL(None, use_errno=True)
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
if libc.mount(b"silent", sys.argv[1].encode(), b"fuse", 0, options.encode()):
    sys.exit(f"mount: {os.strerror(ctypes.get_errno())}")
if not os.fork():
    libc.prctl(1, 9)  # PR_SET_PDEATHSIG, SIGKILL
    serve(device)
os.execv(sys.argv[2], sys.argv[2:])
