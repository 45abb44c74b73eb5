"""Times container starts on the registered NodeManager, through the stock YARN client.

cold: a user whom the node has not seen. warm: that application's next container. again: the same user's next
application, with the same contents under new paths, as spark-submit uploads them. launch_s ends at the
script's first line and work_s at its last. plain_s is the script in a plain directory, whose output each run
must equal.
"""

import os
import statistics
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from cases import CASES, Case


def time_plain(case: Case, folder: Path, rounds: int = 5) -> tuple[str, float]:
    times = []
    for _ in range(rounds):
        begun = time.time()
        output = subprocess.check_output(["bash", "-c", case.script], cwd=folder, text=True)
        times.append(time.time() - begun)
    return output, statistics.median(times)


def run_wave(application, case: Case, resources: dict, expected: str) -> dict[str, float]:
    containers = application.allocate(case.containers, memory_mb=2048 if case.containers == 1 else 128)
    for container in containers:
        application.start(container, case.script, resources)
    results = [application.wait(container, timeout_s=600, quiet_s=60) for container in containers]
    for result in results:
        if (result.exit, result.output) != (0, expected):
            raise SystemExit(f"expected {expected!r}, got {result}")
    delays = [application.sent[container] - application.sent[containers[0]] for container in containers]
    return {
        "launch_s": results[0].launch_s,
        "work_s": max(delay + result.work_s for delay, result in zip(delays, results, strict=True)),
    }


def time_case(driver, name: str, rounds: int) -> dict[str, float]:
    case, runs = CASES[name], {"cold": [], "warm": [], "again": []}
    with tempfile.TemporaryDirectory() as folder:
        case.build(Path(folder))
        expected, plain_s = time_plain(case, Path(folder))
        for _ in range(rounds):
            user = "u" + uuid.uuid4().hex[:8]
            for phases in ["cold", "warm"], ["again"]:
                resources = {
                    link: driver.put(file, f"/user/{user}/{phases[0]}/{file.name}", user) | fields
                    for link, (file, fields) in case.build(Path(folder)).items()
                }
                os.sync()
                with driver.application(user) as application:
                    for phase in phases:
                        runs[phase].append(run_wave(application, case, resources, expected))
            driver.remove(f"/user/{user}")
    figures = {f"{name} plain_s": plain_s}
    for phase, waves in runs.items():
        figures |= {f"{name} {phase} {key}": statistics.median(w[key] for w in waves) for key in waves[0]}
    return figures


def time_burst(driver, rounds: int) -> dict[str, float]:
    """100 empty containers, started back to back. The first two rounds warm the JVMs up."""
    rates = []
    for _ in range(rounds + 2):
        with driver.application() as application:
            rates.append(100 / run_wave(application, Case(lambda _: {}, "true", 100), {}, "")["work_s"])
    return {"burst containers_per_s": statistics.median(rates[2:])}
