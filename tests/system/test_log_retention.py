"""Without aggregation, an application's logs go when the retention time has passed."""

import os
import signal
import time

from harness import wait_for

RETAIN = "yarn.nodemanager.log.retain-seconds"
RECOVERY = {"yarn.nodemanager.recovery.enabled": "true"}


def leave_logs(node, name: str, age_s: int):
    """As an earlier node would have."""
    log = node.log_dir / name / "container_1_0001_01_000001" / "stdout"
    log.parent.mkdir(parents=True)
    log.write_text("text")
    for path in (log, log.parent, log.parent.parent):
        os.utime(path, (time.time() - age_s,) * 2)
    return log


def test_logs_go_without_following_a_symlink(make_node):
    node = make_node({RETAIN: 0}).start()
    outside = node.file("outside/file", "text")

    node.sh(f'ln -s {outside.parent} "$LOG_DIRS/link"')

    wait_for(lambda: not any(node.log_dir.iterdir()), "the logs to go")
    assert outside.exists()


def test_logs_go_with_the_jobs_rights(make_node):
    node = make_node({RETAIN: 0, "nmd.user": "nobody"}).start()
    node.file("shared/roots/file", "text")
    for path in (node.files, node.files / "shared"):
        path.chmod(0o777)

    node.sh(f'cd "$LOG_DIRS"; mv {node.files}/shared .; chmod 0 ..')

    wait_for(lambda: "cannot delete its logs" in node.log("nmd"), "the deletion")
    assert [path.name for path in node.log_dir.rglob("*") if path.is_file()] == ["file"]


def test_deadline_outlives_a_crash(make_node):
    node = make_node({RETAIN: 2, **RECOVERY}).start()
    node.sh("true")
    wait_for(lambda: not any(node.local_dir.glob("usercache/*/appcache/*")), "the application to finish")
    node.sh("true")  # its start is committed after the deadline of the first
    first = min(node.log_dir.iterdir(), key=lambda path: path.stat().st_mtime_ns)

    node.configure({RETAIN: 3600})
    node.restart("nmd", sig=signal.SIGKILL)

    wait_for(lambda: not first.exists(), "the logs to go")


def test_forgotten_logs_go_by_their_last_write(make_node):
    node = make_node({RETAIN: 3600})
    old = leave_logs(node, "application_1_0001", 4000)
    written_lately = leave_logs(node, "application_1_0002", 4000)
    written_lately.touch()
    foreign = leave_logs(node, "lost+found", 4000)

    node.start()

    wait_for(lambda: not old.parent.parent.exists(), "the old logs to go")
    node.sh("true")
    assert written_lately.exists()
    assert foreign.exists()


def test_aggregation_to_another_file_system_is_refused(make_node):
    key = "yarn.nodemanager.remote-app-log-dir"
    node = make_node({"yarn.log-aggregation-enable": "true", key: "s3a://bucket/logs"}).start("locfs")

    assert node.spawn("nmd").wait(60) == 1
    assert key in node.log("nmd")
