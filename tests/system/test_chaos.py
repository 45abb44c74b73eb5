"""Containers come and go while locfs's processes are killed and stopped. tests/hadoop also kills nmd."""

import itertools

import pytest

from chaos import Chaos, Work, blows_for_locfs, suspend


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("resend", ["true", "false"])
def test_containers_only_pause(make_node, resend, count):
    node = make_node({"locfs.fuse.resend": resend, "yarn.nodemanager.localizer.cache.target-size-mb": 20})
    node.start()
    blows = blows_for_locfs(node.pid("locfs"), node.local_dir, "locfs-worker", "locfs-helper")
    blows["SIGSTOP nmd"] = lambda: suspend(node.pid("nmd"))

    def start(work: Work, name: str, visibility: str, policy: str):
        return node.nmctl_in_background(
            *("run", "--visibility", visibility, "--policy", policy),
            *("--file", f"{node.file(name, work.plain)}#plain"),
            *("--archive", f"{node.file(name + '.tgz', work.tar)}#tar"),
            *("--archive", f"{node.file(name + '.zip', work.zip)}#zip"),
            *("--", "bash", "-c", work.script),
        )

    policies = itertools.cycle(["prefetch", "on-demand", "eager", "on-demand"])
    with Chaos(seed=count, count=count, blows=blows, max_gap_s=0.06) as chaos:
        for seed in itertools.count():
            work = Work(seed)
            running = [
                start(work, f"{seed}-{visibility}", visibility, next(policies))
                for visibility in ("PUBLIC", "PRIVATE", "APPLICATION")
            ]
            for process in running:
                out, err = process.communicate(timeout=120)
                assert (process.returncode, out) == (work.status, work.output), err
            if not chaos.is_alive():
                break

    assert node.json("verify")["refusals"] == []
