"""What users expect of any NodeManager: how resources are checked, fetched and shared."""

import os
import re
import time
from pathlib import Path

import pytest

from containers import (
    LOCALIZATION_FAILED,
    MB,
    STOPPED,
    assert_refused,
    eventually,
    stock_fails,
    succeeded,
)
from packing import sha256


class TestSources:
    @pytest.mark.parametrize("visibility", ["PUBLIC", "APPLICATION"])
    def test_wrong_timestamp_is_refused_with_both_times(self, job, visibility):
        file = job.put("app.jar", b"code", visibility=visibility)
        result = job.run("true", {"app.jar": file | {"timestamp": file["timestamp"] - 2000}})
        assert_refused(result, "changed on src filesystem", file["url"])
        for ms in file["timestamp"], file["timestamp"] - 2000:
            assert (
                str(ms) in result.diagnostics
                or time.strftime("%FT%T", time.localtime(ms // 1000)) in result.diagnostics
            )

    @pytest.mark.parametrize("size", [-1, 1, 10 * MB])
    def test_declared_size_is_ignored(self, job, size):
        assert (
            job.output("stat -Lc %s f; cat f", {"f": job.put("f", b"eight by", size=size)}) == "8\neight by"
        )

    @pytest.mark.parametrize("change", ["overwritten", "deleted"])
    def test_source_changed_under_a_reader_never_gives_other_bytes(self, job, change):
        data, folder = os.urandom(64 * MB), job.folder()
        container, go = job.hold(
            "head -c 1M model >/dev/null", "sha256sum <model", {"model": job.put("model.bin", data, folder)}
        )
        if change == "overwritten":
            job.put("model.bin", data[::-1], folder)
        else:
            job.cluster.remove(folder)
        go.touch()
        result = job.wait(container)
        if result.exit == LOCALIZATION_FAILED:
            assert "model.bin" in result.diagnostics and not result.output
        else:
            assert succeeded(result).split()[0] == sha256(data)

    @stock_fails("takes a dropped HTTP connection for the end of the file and launches with half of it")
    def test_transfer_cut_off_by_a_new_version_gives_no_short_or_mixed_file(self, job, web):
        old, new = os.urandom(4 * MB), os.urandom(4 * MB)
        file = web.add("model.bin", old, stall=True)
        container = job.start("sha256sum <model", {"model": file.resource})
        assert file.stalled.wait(30)
        file.replace(new)
        result = job.wait(container)
        if result.exit == LOCALIZATION_FAILED:
            assert "model.bin" in result.diagnostics and not result.output
        else:
            assert succeeded(result).split()[0] == sha256(new)

    def test_public_file_is_read_once_for_all_applications(self, node, job):
        def bytes_served() -> int:
            return int(
                re.search(r"wchar: (\d+)", Path(f"/proc/{node.testbed.pid('datanode')}/io").read_text())[1]
            )

        data = os.urandom(8 * MB)
        resources = {"lib.jar": job.put("lib.jar", data, visibility="PUBLIC")}
        with node.job() as other:
            job.reserve(10)
            other.reserve(10)
            before = bytes_served()
            started = [
                (each, each.start("sha256sum <lib.jar", resources))
                for _ in range(10)
                for each in (job, other)
            ]
            assert {succeeded(each.wait(container)).split()[0] for each, container in started} == {
                sha256(data)
            }
        assert len(data) <= bytes_served() - before < 1.5 * len(data)

    @pytest.mark.parametrize("visibility", ["PUBLIC", "PRIVATE"])
    def test_cached_file_serves_a_later_application_without_its_source(self, node, job, visibility):
        folder = job.folder()
        resources = {"f": job.put("f", b"kept", folder, visibility=visibility)}
        assert job.output("cat f", resources) == "kept"
        job.cluster.remove(folder)
        with node.job(job.user) as later:
            assert later.output("cat f", resources) == "kept"

    @stock_fails("fetches a container's private files one at a time")
    def test_small_files_are_fetched_side_by_side(self, job, web):
        web.latency_s = 0.1
        resources = {f"f{i}": web.add(f"f{i}", bytes([i]) * 50_000).resource for i in range(20)}
        assert job.output("cat f* | wc -c", resources) == "1000000\n"
        assert web.most_waiting >= 4

    def test_source_inside_the_nodes_own_cache_is_served_or_refused(self, job):
        where = job.scratch()
        job.hold(f"realpath f >{where}", "", {"f": job.put("f", b"cached", visibility="PUBLIC")})
        cached, alias = Path(where.read_text().strip()), job.scratch()
        alias.symlink_to(cached)
        for path in cached, alias:
            resource = {"url": path.as_uri(), "size": 6, "timestamp": cached.stat().st_mtime_ns // 10**6}
            result = job.run("cat f", {"f": resource})
            assert (result.exit, result.output) in [(0, "cached"), (LOCALIZATION_FAILED, None)]


class TestStalledSources:
    def stop_one_of_two_mid_fetch(self, job, web, rounds: int = 8) -> list[tuple[str, str, str]]:
        """Returns (stopped container, its partner, the hash the partner must print) for each round."""
        job.reserve(2 * rounds)
        files = [web.add("env.bin", os.urandom(MB), stall=True) for _ in range(rounds)]
        resources = [{"env": file.resource | {"visibility": "PRIVATE"}} for file in files]
        first = [job.start("sha256sum <env", each) for each in resources]
        assert all(file.stalled.wait(30) for file in files)
        second = [job.start("sha256sum <env", each) for each in resources]
        for container in first:
            job.stop(container)
        assert {job.wait(container).exit for container in first} == {STOPPED}
        for file in files:
            file.gate.set()
        return list(zip(first, second, (sha256(file.data) for file in files), strict=True))

    def test_stopping_one_container_mid_fetch_does_not_strand_another(self, job, web):
        for _, partner, expected in self.stop_one_of_two_mid_fetch(job, web):
            assert succeeded(job.wait(partner, 30)).split()[0] == expected

    def test_container_stopped_mid_fetch_leaves_no_token_file(self, node, job, web):
        stopped = [container for container, _, _ in self.stop_one_of_two_mid_fetch(job, web)]

        def left() -> list[str]:
            paths = (os.path.join(top, name) for top, _, files in os.walk(node.local_dir) for name in files)
            return [path for path in paths if any(container in path for container in stopped)]

        assert eventually(lambda: not left(), 15), left()

    def test_container_stopped_mid_fetch_leaves_no_socket(self, job, web):
        for _, partner, _ in self.stop_one_of_two_mid_fetch(job, web):
            job.wait(partner, 30)

        def still_open() -> list[list[str]]:
            """Sockets to the source that some process still has open."""
            rows = [
                line.split()
                for table in Path("/proc/net").glob("tcp*")
                for line in table.read_text().splitlines()[1:]
            ]
            return [row for row in rows if row[2].endswith(f":{web.server_port:04X}") and row[9] != "0"]

        assert eventually(lambda: not still_open(), 15), still_open()

    def test_silent_source_does_not_hold_up_other_containers(self, job, silent):
        job.start("true", {"f": silent.resource()})
        silent.await_call()
        assert job.output("cat f", {"f": job.put("f", b"fine")}) == "fine"

    def test_silent_source_does_not_stop_heartbeats(self, job, silent):
        job.start("true", {"f": silent.resource()})
        silent.await_call()
        granted = job.application.allocate(1, 256)  # only a heartbeat can grant one
        job.spare += granted
        assert job.output("echo granted") == "granted\n"

    def test_container_waiting_for_a_silent_source_can_be_stopped(self, job, silent):
        container = job.start("true", {"f": silent.resource()})
        silent.await_call()
        job.stop(container)
        result = job.wait(container, 20)
        assert (result.exit, result.output) == (STOPPED, None)

    @stock_fails("four stuck downloads occupy the whole pool for PUBLIC resources")
    def test_silent_source_does_not_hold_up_other_public_files(self, job, silent):
        healthy = job.put("f", b"fine", visibility="PUBLIC")
        job.start("true", {f"f{i}": silent.resource(visibility="PUBLIC") for i in range(8)})
        silent.await_call()
        assert succeeded(job.wait(job.start("cat f", {"f": healthy}), 10)) == "fine"
