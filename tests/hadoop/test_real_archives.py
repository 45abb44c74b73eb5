"""A real conda environment and Spark's real jars, from HDFS."""

import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import workloads

LISTER = Path(__file__).resolve().parents[1] / "system/tree_listing.py"
spec = importlib.util.spec_from_file_location("tree_listing", LISTER)
tree_listing = importlib.util.module_from_spec(spec)
spec.loader.exec_module(tree_listing)


def nmctl(node, *arguments) -> str:
    command = ["nmctl", "--conf", node.conf, *arguments]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, check=True
    ).stdout


def list_under_mount(node, url: str, *options) -> dict:
    listing = nmctl(node, "run", "--archive", f"{url}#x", *options, "--", sys.executable, "-IS", LISTER, "x")
    return json.loads(listing)["x"]


def unpacked(command: list) -> dict:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        subprocess.run(command, cwd=folder, check=True)
        return tree_listing.without_directory_times(tree_listing.list_tree(folder))


@pytest.fixture
def upload(cluster):
    def put(source: Path) -> str:
        cluster.driver.put(source, f"/real-archives/{source.name}")
        return f"hdfs://localhost:{cluster.port + 20}/real-archives/{source.name}"

    yield put
    cluster.driver.remove("/real-archives")


def test_conda_environment_runs_and_equals_what_tar_extracts(node, upload):
    url = upload(workloads.inputs() / "env.tar.gz")
    script = "import pandas; print(pandas.Series([1, 2]).sum(), pandas.__file__)"

    total, path = nmctl(node, "run", "--archive", f"{url}#env", "--", "env/bin/python", "-Bc", script).split()
    found = tree_listing.without_directory_times(list_under_mount(node, url))

    assert total == "3" and path.startswith(str(node.local_dir))
    assert len(found) > 20_000
    assert found == unpacked(["tar", "-xzf", workloads.inputs() / "env.tar.gz"])


def test_spark_starts_from_a_third_of_its_zip_which_equals_what_unzip_extracts(
    cluster, node, upload, tmp_path
):
    archive = tmp_path / "libs.zip"
    cluster.run("java", "ZipJars", workloads.inputs() / "spark/jars", archive)
    url = upload(archive)
    options = ["--policy", "on-demand"]

    def fetched_bytes() -> int:
        return json.loads(nmctl(node, "status", "--json"))["locfs"]["fetched_bytes"]

    before = fetched_bytes()
    submit = ["java", "-cp", "jars/*", "org.apache.spark.deploy.SparkSubmit", "--version"]
    assert "version 4.3.0" in nmctl(node, "run", "--archive", f"{url}#jars", *options, "--", *submit)
    assert 0 < fetched_bytes() - before < archive.stat().st_size / 3

    assert list_under_mount(node, url, *options) == unpacked(["unzip", "-q", archive])
    archive.unlink()
