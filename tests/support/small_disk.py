"""A small tmpfs in a mount namespace of its own, which a test can fill and free."""

import contextlib
import errno
import pathlib
import subprocess

from support.programs import running


class SmallDisk:
    def __init__(self, path, holder):
        self.path = path  # For programs started through `wrapper`.
        self.wrapper = ["nsenter", "--mount", "--root", "--target", holder]
        self.outside = pathlib.Path(f"/proc/{holder}/root{path}")  # For the test.

    def fill(self):
        with open(self.outside / "ballast", "ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(65536))
            except OSError as error:
                assert error.errno == errno.ENOSPC

    def free(self):
        (self.outside / "ballast").unlink()


@contextlib.contextmanager
def small_disk(path, size="4m"):
    path.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={size},mode=700 small "$0"; echo mounted; exec cat'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running("unshare", "--mount", "sh", "-ec", script, path, **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield SmallDisk(path, holder.pid)
