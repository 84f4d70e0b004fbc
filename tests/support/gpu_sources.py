"""What the tests of the NVIDIA, DRM and rocprofiler sources share."""

from gpu_source import Source
from support.programs import BUILD, ROOT, run, wait_for

DOUBLES = ROOT / "tests/doubles"


def build_double(out, *arguments):
    """A shared library, with the sanitizers if the programs have them."""
    out.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-shared", "-fPIC", "-g", "-D_GNU_SOURCE", "-Wall", "-Werror", "-I.", "-Ilib"]
    flags += ["-fsanitize=address"] * (BUILD.name == "sanitized")
    run("gcc", *flags, *arguments, "-o", out, cwd=ROOT)
    return out


def source(name, wrapper=(), **options):
    settings = [f"{key}={value}" for key, value in options.items()]
    return Source([*wrapper, BUILD / "drivers/gpu_source", name, *settings])


def replace(path, text):
    """Whole or not at all, for a reader that may look at any time."""
    draft = path.with_name(".draft")
    draft.write_text(str(text))
    draft.rename(path)


def await_series(agent, name, **labels):
    """The first series in the agent's snapshots that has these labels."""

    def find():
        for series in (series for snapshot in agent.snapshots() for series in snapshot.series):
            if series.name == name and labels.items() <= series.labels.items():
                return series

    return wait_for(find, f"{name} with {labels}")
