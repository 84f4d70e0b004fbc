"""Runs `waits MODE FILE`, with a FILE whose FUSE mount never answers a read of its first page.

Run it in a mount namespace of its own: unreadable.py MOUNT_POINT PROGRAM beside|written
The mount is served by its child, which the caller must kill.
"""

import ctypes
import os
import sys
import time

from support import stalling_fs


class Unreadable:
    def __len__(self):
        return 1 << 20

    def __getitem__(self, part):
        if not part.start:
            time.sleep(3600)
        return bytes(part.stop - part.start)


mount_point, program, mode = sys.argv[1:]
libc = ctypes.CDLL(None, use_errno=True)
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
assert libc.mount(b"unreadable", mount_point.encode(), b"fuse", 0, options.encode()) == 0
program_pid = os.getpid()
if os.fork():
    os.execv(program, [program, mode, f"{mount_point}/file"])
os.closerange(0, 3)
stalling_fs.serve(device, Unreadable(), program_pid)
