"""The language runtimes that scripts/runtimes.sh installs."""

import pytest

from support.programs import ROOT


def installed(name):
    """The folder of one. The test is skipped where it is absent."""
    folder = ROOT / "build/runtimes" / name
    if not (folder / "ready").exists():
        pytest.skip(f"{name} is not installed: `make test` does that where micromamba is")
    return folder.resolve()
