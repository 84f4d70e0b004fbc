"""Starts each command of a JSON object in turn, waits for its line, and prints the pids.

The commands outlive it, until their shared input ends.
"""

import json
import subprocess
import sys

processes = {}
for name, argv in json.loads(sys.argv[1]).items():
    processes[name] = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert processes[name].stdout.readline() == b"done\n", name
print(json.dumps({name: process.pid for name, process in processes.items()}))
