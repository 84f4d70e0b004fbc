"""An agent that uploads, and the account of what became of each of its snapshots.

The agent's --output is the record of what it made: a snapshot goes there after the spool.
"""

import os

from support import snapshots
from support.agent import Agent
from support.programs import wait_for

SPOOL_HEADER_BYTES = 32


class Sender(Agent):
    """Makes small snapshots quickly: they hold only this process, and fit in a block or two."""

    def __init__(self, folder, url, *flags, **options):
        defaults = ["--collector", url, "--interval", "100ms", "--drain-timeout", "1m"]
        defaults += ["--include", f'pid="{os.getpid()}"', "--stacks", "fp", "--no-inline"]
        super().__init__(folder, *defaults, "--no-gpu", *flags, **options)
        self.spool = self.state / "spool/collector"

    def count(self, name, destination="collector"):
        return self.metric(f'{name}{{destination="{destination}"}}')

    def dropped(self, reason, destination="collector"):
        labels = f'destination="{destination}",reason="{reason}"'
        return self.metric(f"dropped_snapshots_total{{{labels}}}")

    def made(self):
        """The ids of all its snapshots, oldest first."""
        return [snapshot.id.hex() for snapshot in self.snapshots()]

    def spooled(self):
        """The id in each file of the spool, oldest first. For an agent that is not running."""
        return {
            path: snapshots.unpack(path.read_bytes()[SPOOL_HEADER_BYTES:]).id.hex()
            for path in sorted(self.spool.glob("[!.]*.spool"))
        }

    def unreported(self):
        return sum(int(path.name.split("-")[1]) for path in self.spool.glob("unreported-*"))

    def wait_for_more(self, name, more=1):
        goal = self.count(name) + more
        wait_for(lambda: self.count(name) >= goal, f"{name} to reach {goal}")

    def wait_for_log(self, text):
        wait_for(lambda: text in self.log, f"the log to say {text!r}")

    def finish(self, status=0):
        """Waits for uploads to work, and ends it once all is delivered."""
        self.wait_for_more("delivered_snapshots_total")
        self.stop(status=status)


def assert_accounted(agent, collector, also_made=(), exactly=True):
    """Checks that each snapshot is in the collector once and unchanged, or is counted as dropped.

    Returns the ids of the dropped ones, oldest first. A crash in the middle of a drop can count it
    twice, which `exactly=False` allows.
    """
    assert not agent.process and not agent.spooled()
    originals = {snapshot.id.hex(): snapshot for snapshot in agent.snapshots()}
    stored = [entry["id"] for entry in collector.snapshots()]
    assert stored and len(stored) == len(set(stored))
    made = list(dict.fromkeys([*originals, *also_made]))
    assert set(stored) <= set(made)

    reported = agent.unreported()
    for name in stored:
        copy = snapshots.decode(collector.request("/api/v1/snapshot", id=name).body)
        reported += copy.losses.get("dropped_snapshots", 0)
        original = originals.get(name, copy)
        assert (copy.start, copy.end) == (original.start, original.end)
        assert copy.samples == original.samples
    missing = [name for name in made if name not in stored]
    assert reported == len(missing) if exactly else reported >= len(missing)
    return missing
