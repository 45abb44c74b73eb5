"""What the benchmarks localize and run."""

import os
import shutil
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from drive import CLUSTER
from workloads import inputs

ARCHIVE = {"type": "ARCHIVE", "visibility": "PRIVATE"}
SPARK_VERSION = "java -cp 'libs/*' org.apache.spark.deploy.SparkSubmit --version 2>&1 | grep Revision"
IMPORT_PANDAS = "env/bin/python -B -c 'import pandas; print(pandas.__version__)'"
READ_ALL = "find env/ -type f -not -name '*.pyc' -print0 | LC_ALL=C sort -z | xargs -0 cat | cksum"


class Case(NamedTuple):
    # Fills a plain directory, and returns {link name: (file to upload, resource fields)}.
    build: Callable[[Path], dict]
    script: str
    containers: int = 1


def link(path: Path, target: Path) -> Path:
    if not path.exists():
        path.symlink_to(target)
    return path


def random_file(path: Path, size: int) -> Path:
    if not path.exists():
        with open(path, "wb") as file:
            for done in range(0, size, 1 << 20):
                file.write(os.urandom(min(1 << 20, size - done)))
    return path


def small_files(plain: Path) -> dict:
    return {f"f{n:03}.bin": (random_file(plain / f"f{n:03}.bin", 50_000), {}) for n in range(300)}


def spark_zip(plain: Path) -> dict:
    """Packed again for each upload, with new times, as Spark does."""
    jars = link(plain / "libs", inputs() / "spark/jars")
    subprocess.run([CLUSTER, "java", "ZipJars", jars, plain / "libs.zip"], check=True, timeout=600)
    return {"libs": (plain / "libs.zip", ARCHIVE)}


def conda(plain: Path) -> dict:
    link(plain / "env", inputs() / "env")
    return {"env": (inputs() / "env.tar.gz", ARCHIVE)}


def large_file(plain: Path) -> dict:
    return {"model": (random_file(plain / "model", 1 << 30), {"visibility": "PRIVATE"})}


def zip_of_sources(folder: str):
    """A deflated zip of the environment's Python sources below that folder."""

    def build(plain: Path) -> dict:
        top = next(inputs().glob("env/lib/python3.??")) / folder
        if not (plain / "env.zip").exists():
            with zipfile.ZipFile(
                plain / "env.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
            ) as out:
                for path in top.rglob("*.py"):
                    out.write(path, path.relative_to(top))
            shutil.unpack_archive(plain / "env.zip", plain / "env")
        return {"env": (plain / "env.zip", ARCHIVE)}

    return build


def jdk_tarball(plain: Path) -> dict:
    if not (plain / "jdk").exists():
        home = Path(shutil.which("java")).resolve().parents[1]
        shutil.copytree(
            home,
            plain / "jdk",
            ignore_dangling_symlinks=True,
            ignore=shutil.ignore_patterns("docs", "src.zip"),
        )
        subprocess.run(["tar", "-czf", plain / "jdk.tar.gz", "-C", plain / "jdk", "."], check=True)
    return {"jdk": (plain / "jdk.tar.gz", ARCHIVE)}


def jar_directory(plain: Path) -> dict:
    link(plain / "libs", inputs() / "spark/jars")
    return {"libs": ((inputs() / "spark/jars").resolve(), {"visibility": "PRIVATE"})}


TARGETED = {
    "empty": Case(lambda _: {}, "echo ok"),
    "300-files": Case(small_files, "cat f*.bin | cksum"),
    "spark-zip": Case(spark_zip, SPARK_VERSION),
    "conda-import": Case(conda, IMPORT_PANDAS),
    "conda-read-all": Case(conda, READ_ALL),
    "1g-read-1m": Case(large_file, "tail -c 1000000 model | cksum"),
    "1g-read-all": Case(large_file, "cksum < model"),
}
OTHERS = {
    "zip-small": Case(zip_of_sources("site-packages/sklearn"), READ_ALL),
    "zip-large": Case(zip_of_sources(""), READ_ALL),
    "jdk-tarball": Case(jdk_tarball, "jdk/bin/java -version 2>&1 | cksum"),
    "jar-directory": Case(jar_directory, SPARK_VERSION),
    "50-on-one-archive": Case(conda, "env/bin/python -BS -c 'print(1)'", 50),
}
CASES = TARGETED | OTHERS
