"""DRM fdinfo. No test here has a driver: tests/support/drm_host.py stands for them."""

import time

import pytest

from support.agent import Agent
from support.drm_host import DrmHost
from support.gpu_sources import await_series, source
from support.programs import wait_for

pytestmark = pytest.mark.root

INTEL, AMD = "0000:03:00.0", "0000:c1:00.0"
MIB = 2**20


@pytest.fixture
def host(tmp_path):
    with DrmHost(tmp_path / "host") as host:
        yield host


def xe(client, id, now, render=0, video=0, memory=0):
    """Sets descriptor 3. Its engines count cycles, so the percentages are exact."""
    counts = {"cycles_rcs": render, "total_cycles_rcs": now}
    counts |= {"cycles_vcs": video, "total_cycles_vcs": now, "engine_capacity_vcs": 2}
    sizes = {"resident_vram0": f"{memory} MiB", "resident_gtt": "192 KiB"}
    client.say(3, driver="xe", client_id=id, pdev=INTEL, **sizes, **counts)


def memory(client):
    return f"gpu_process_memory pid={client.pid}"


def use(client):
    return f"gpu_process_utilization pid={client.pid}"


def read_until(gpus, *wanted, pci=INTEL):
    """How long a search takes depends on the machine's other processes."""

    def found():
        readings = gpus.read().readings.get(pci, {})
        return set(wanted) <= set(readings) and readings

    return wait_for(found, wanted)


def test_gpus_are_those_with_a_render_node_but_nvidias(host):
    host.add_gpu(INTEL, "i915", "0x56a0")
    host.add_gpu("0000:41:00.0", "nvidia", "0x2330")
    host.add_gpu("fb000000.gpu", "panthor")
    host.add_gpu("38000000.gpu", "etnaviv")
    with source("DRM", host.wrapper) as gpus:
        assert gpus.detected == 3
        assert gpus.devices == {
            INTEL: ("intel", "0x56a0"),
            "fb000000.gpu": ("arm", "panthor"),
            "38000000.gpu": ("etnaviv", "etnaviv"),
        }
        assert not gpus.read().readings  # Their drivers may not time their engines.


def test_use_is_that_of_the_busiest_engine(host):
    host.add_gpu(INTEL, "xe")
    game, player = host.client("dri/renderD128"), host.client("dri/renderD128")
    xe(game, 1, 1000, render=700, memory=300)
    xe(player, 2, 1000)
    with source("DRM", host.wrapper) as gpus:
        read_until(gpus, use(game), use(player))
        xe(game, 1, 2000, render=1200, video=250, memory=310)
        xe(player, 2, 2000, render=125, video=500)
        assert gpus.read().readings[INTEL] == {
            "gpu_utilization": 62.5,
            memory(game): 310 * MIB,
            use(game): 50,
            memory(player): 0,
            use(player): 25,
        }
        game.end()
        xe(player, 2, 3000, render=125, video=500)
        assert gpus.read().readings[INTEL] == {
            "gpu_utilization": 0,
            memory(player): 0,
            use(player): 0,
        }
        # The number of a descriptor is used again, by a client with a past of its own.
        xe(player, 3, 4000, render=3000)
        assert gpus.read().readings[INTEL] == {memory(player): 0}


def test_a_shared_client_counts_once(host):
    host.add_gpu(INTEL, "xe")
    pair = [host.client("dri/renderD128", "dri/renderD128") for _ in range(2)]
    parent, child = sorted(pair, key=lambda client: client.pid)
    logind, server = sorted((host.client("dri/card0") for _ in range(2)), key=lambda c: c.pid)

    def advance(now):
        for client in parent, child:
            xe(client, 1, now, render=now // 4, memory=100)
            (client.fdinfo / "4").write_text((client.fdinfo / "3").read_text())
        for client in logind, server:
            xe(client, 2, now, render=now // 8, memory=7)

    advance(1000)
    with source("DRM", host.wrapper) as gpus:
        read_until(gpus, use(parent), use(child), use(server))
        advance(2000)
        assert gpus.read().readings[INTEL] == {
            "gpu_utilization": 37.5,
            memory(parent): 100 * MIB,
            use(parent): 25,
            memory(child): 0,
            use(child): 0,
            memory(server): 7 * MIB,
            use(server): 12.5,
        }


def test_busy_time_is_held_against_the_clock_and_a_node_names_its_gpu(host):
    host.add_gpu(INTEL, "i915")
    host.add_gpu("fb000000.gpu", "panthor")
    client = host.client("dri/renderD129")
    client.say(3, driver="panthor", client_id=1, engine_panthor="0 ns")
    with source("DRM", host.wrapper) as gpus:
        read_until(gpus, use(client), pci="fb000000.gpu")
        start = time.monotonic()
        gpus.read()
        time.sleep(0.2)
        client.say(3, driver="panthor", client_id=1, engine_panthor="100000000 ns")
        percent = gpus.read().readings["fb000000.gpu"][use(client)]
        assert 10 / (time.monotonic() - start) <= percent <= 50


def test_amdgpu_gives_processes_but_not_rocms_nor_a_total(host):
    host.add_gpu(AMD, "amdgpu")
    encoder, trainer = host.client("dri/renderD128"), host.client("kfd", "dri/renderD128")
    encoder.say(
        3, driver="amdgpu", pdev=AMD, client_id=1, memory_vram="2048 KiB", engine_enc="5 ns"
    )
    trainer.say(4, driver="amdgpu", pdev=AMD, client_id=2, memory_vram="76 KiB")
    with source("DRM", host.wrapper) as gpus:
        assert read_until(gpus, use(encoder), pci=AMD) == {
            memory(encoder): 2 * MIB,
            use(encoder): 0,
        }


@pytest.mark.parametrize("age", ["new", pytest.param("old", marks=pytest.mark.slow)])
def test_a_process_is_found_when_it_opens_the_gpu_later(host, age):
    host.add_gpu(INTEL, "xe")
    old = host.client()
    with source("DRM", host.wrapper) as gpus:
        gpus.read()
        client = old if age == "old" else host.client()
        assert not gpus.read().readings
        client.open(3, "dri/renderD128")
        xe(client, 1, 0, memory=3)
        assert read_until(gpus, memory(client))[memory(client)] == 3 * MIB


@pytest.mark.perf
def test_the_agent_finds_the_gpu_and_names_its_clients(host, tmp_path):
    host.add_gpu(INTEL, "xe", "0xe20b")
    client = host.client("dri/renderD128")
    xe(client, 1, 1000, memory=5)
    flags = "--gpu-interval", "100ms", "--interval", "200ms"
    with Agent(tmp_path / "agent", *flags, wrapper=host.wrapper) as agent:
        device = {"gpu": "0", "vendor": "intel", "model": "0xe20b", "pci": INTEL}
        held = await_series(agent, "gpu_process_memory", pid=str(client.pid), **device)
        assert (held.labels["process"], held.points[0][1]) == ("sh", 5 * MIB)
        assert await_series(agent, "gpu_utilization", **device).points[0][1] == 0
