"""What a frame of the page's flame graph costs, with 100,000 nodes and with 1,000.

Each action is done once a frame, in headless Chromium, which paints in software. The cost is the
CPU time of the page's thread, so a busy machine changes it little. It exits 1 if an action on the
large graph costs more than a frame at 60 Hz.
"""

import random
import shutil
import statistics
import sys
import tempfile

from playwright.sync_api import CDPSession, Page, sync_playwright

from support import fleet, snapshots  # type: ignore[import-not-found]
from support.collector import Collector  # type: ignore[import-not-found]

SIZES = (1000, 100_000)
FRAME_MS = 1000 / 60
FRAMES = 120
DEEPEST = 60

# Each does one frame's work. `i` counts the frames.
ACTIONS = {
    "point": "pointer('pointermove', (i * 0.37) % 1, 2 + (i % 25))",
    "scroll": "box.scrollTop = (i * 17) % 400 + 1",
    "zoom": "i % 8 || pointer('click', (i * 0.37) % 1, i % 16 ? 0 : 3)",
    "search": "search.value = `_${i}`; search.dispatchEvent(new Event('input'))",
}
DRIVER = """async (frames) => {
  const [box, canvas, search] = ["flame", "flame-canvas", "search"].map(
    (id) => document.getElementById(id));
  const pointer = (type, across, depth) => {
    const { left, top, width } = box.getBoundingClientRect();
    const place = { clientX: left + across * width, clientY: top + 20 * depth + 10 };
    canvas.dispatchEvent(new PointerEvent(type, place));
  };
  box.scrollTop = 0;
  const times = [];
  for (let i = 0; i <= frames; i++) {
    times.push(await new Promise(requestAnimationFrame));
    ACTION;
  }
  return times.slice(1).map((time, i) => time - times[i]);
}"""


def samples(nodes: int, process: str) -> list[object]:
    """A call tree with a long tail, as each new path branches off an earlier one."""
    choose = random.Random(nodes)
    paths: list[list[str]] = [["main"]]
    while nodes > 0:
        trunk = choose.choice(paths)
        trunk = trunk[: min(choose.randint(len(trunk) // 2 + 1, len(trunk) + 1), DEEPEST)]
        branch = [f"module::function_{choose.randrange(20_000)}" for _ in range(8)]
        paths.append(trunk + branch)
        nodes -= len(branch)
    weights = (int(min(choose.paretovariate(1.2), 300)) * 10**7 for _ in paths)
    return [
        snapshots.Sample(path, process=process, weight=weight)
        for path, weight in zip(paths, weights, strict=True)
    ]


def cpu_ms(session: CDPSession) -> float:
    metrics = session.send("Performance.getMetrics")["metrics"]
    return float(1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration"))


def measure(page: Page, url: str, size: int) -> dict[str, float]:
    session = page.context.new_cdp_session(page)
    query = f"since={fleet.at(0)}&until={fleet.at(1)}&select=process=p{size}"
    page.goto(f"{url}/?view=nodes&{query}")
    page.wait_for_selector("main[aria-busy=false]")
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    before = cpu_ms(session)
    with page.expect_response("**/flamegraph?*") as reply:
        page.keyboard.press("2")
    page.wait_for_selector("#flame-canvas")
    opening = cpu_ms(session) - before
    print(f"{len(reply.value.json()['nodes']):,} nodes: {opening:.0f} ms of CPU to open")
    costs = {}
    for name, action in ACTIONS.items():
        before = cpu_ms(session)
        intervals = page.evaluate(DRIVER.replace("ACTION", action), FRAMES)
        costs[name] = (cpu_ms(session) - before) / FRAMES
        median, slow = statistics.median(intervals), statistics.quantiles(intervals, n=20)[-1]
        print(
            f"  {name:7} {costs[name]:5.1f} ms of CPU a frame; "
            f"frames {median:.1f} ms apart, and {slow:.1f} at the 95th percentile"
        )
        page.keyboard.press("Escape")
    return costs


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as folder,
        Collector(folder) as collector,
        sync_playwright() as playwright,
    ):
        for size in SIZES:
            end = fleet.T0 + snapshots.SECOND
            collector.store(snapshots.Snapshot(fleet.T0, end, samples(size - 8, f"p{size}")))
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        small, large = (
            measure(browser.new_page(viewport={"width": 1440, "height": 900}), collector.url, size)
            for size in SIZES
        )
    print("large to small:", ", ".join(f"{name} {large[name] / small[name]:.1f}" for name in large))
    return int(max(large.values()) > FRAME_MS)


if __name__ == "__main__":
    sys.exit(main())
