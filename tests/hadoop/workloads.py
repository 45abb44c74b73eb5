"""Real jobs, each a function that runs on a cluster with a node and checks its own result."""

import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
import zlib
from collections import Counter
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLUSTER = HERE / "cluster"
COMMAND_TIMEOUT_S = 280
QUICK_JVM = "-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
SMALL_TASKS = [
    "-Dyarn.app.mapreduce.am.resource.mb=1024",
    f"-Dyarn.app.mapreduce.am.command-opts={QUICK_JVM}",
    f"-Dmapred.child.java.opts={QUICK_JVM}",
    "-Dmapreduce.task.io.sort.mb=16",
    "-Dyarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=200",
    "-Dmapreduce.client.completion.pollinterval=200",
    "-Dmapreduce.client.progressmonitor.pollinterval=200",
]
# A retry would hide a container that the node broke.
NO_RETRIES = [f"-Dmapreduce.{key}=1" for key in ("am.max-attempts", "map.maxattempts", "reduce.maxattempts")]


class Failure(Exception):
    pass


def expect(what: str, got, wanted) -> None:
    if got != wanted:
        raise Failure(f"{what}: got {got!r:.200}, wanted {wanted!r:.200}")


def wait_for(what: str, condition, timeout_s: int = 120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout_s} s for {what}")
        time.sleep(0.5)
    return result


@cache
def inputs() -> Path:
    return Path(subprocess.check_output([HERE / "inputs"], text=True).strip())


class Job:
    """One job's folders, local and in HDFS, and its clients."""

    def __init__(self, name: str, cluster) -> None:
        self.env, self.port = cluster.client_env(), cluster.port
        self.dir = Path(tempfile.mkdtemp(prefix=f"jobs-{name}-"))
        self.dir.chmod(0o1777)  # containers report here, as whichever user they run
        self.hdfs = f"/{self.dir.name}"
        self.log = self.dir / "client.log"
        self.log.touch()

    def write(self, name: str, text: str) -> str:
        (self.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (self.dir / name).write_text(text)
        return name

    @contextmanager
    def background(self, *argv, stdout=None):
        with self.log.open("a") as log:
            print("+", *argv, file=log, flush=True)
            with subprocess.Popen(
                argv,
                cwd=self.dir,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=stdout or log,
                stderr=log,
                text=True,
            ) as process:
                try:
                    yield process
                finally:
                    process.kill()

    def run(self, *argv, check: bool = True) -> str:
        with self.background(*argv, stdout=subprocess.PIPE) as process:
            output = process.communicate(timeout=COMMAND_TIMEOUT_S)[0]
        if check:
            expect("exit status of the last command", process.returncode, 0)
        return output

    def logged(self, pattern: str) -> list:
        return re.findall(pattern, self.log.read_text())

    def application(self) -> str | None:
        return next(reversed(self.logged(r"application_\d+_\d+")), None)

    def jar(self, name: str, classpath: str, source: str) -> str:
        self.run("javac", "-proc:none", "-cp", classpath, "-d", name, self.write(f"{name}.java", source))
        self.run("jar", "-cf", f"{name}.jar", "-C", name, ".")
        return f"{name}.jar"

    def put_words(self) -> Counter:
        """Fills in/ in HDFS with three files, and returns their words."""
        pick, words = random.Random(1), Counter()
        for part in range(3):
            lines = [[f"w{pick.randrange(2000)}" for _ in range(10)] for _ in range(5000)]
            words.update(word for line in lines for word in line)
            self.write(f"upload/in/{part}", "".join(" ".join(line) + "\n" for line in lines))
        self.run(CLUSTER, "dfs", "-put", "upload", self.hdfs)
        return words

    def output(self, folder: str = "out") -> list[str]:
        return sorted(self.run(CLUSTER, "dfs", "-cat", f"{self.hdfs}/{folder}/part-*").splitlines())

    def example(self, name: str, *args: str) -> None:
        self.run(CLUSTER, "examples", name, *SMALL_TASKS, *NO_RETRIES, *args)

    def shell_command(self, script: str, *args: str) -> list:
        return [
            CLUSTER,
            "shell",
            "-master_memory",
            "512",
            "-container_memory",
            "128",
            "-num_containers",
            "2",
            "-shell_env",
            f"REPORTS={self.dir}",
            "-shell_script",
            self.write("script.sh", script),
            *args,
        ]

    def reports(self) -> list[str]:
        return [report.read_text() for report in self.dir.glob("container_*")]

    def spark_submit(self, *args: str, conf: dict) -> None:
        conf = {
            "yarn.maxAppAttempts": 1,
            "task.maxFailures": 1,
            "executor.maxNumFailures": 1,
            "ui.enabled": "false",
            "driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "executor.extraJavaOptions": "-XX:TieredStopAtLevel=1",
            "sql.shuffle.partitions": 4,
            **conf,
        }
        self.run(
            inputs() / "spark/bin/spark-submit",
            "--master=yarn",
            "--deploy-mode=cluster",
            *(f"--conf=spark.{key}={value}" for key, value in conf.items()),
            *args,
        )

    def spark_java(self, body: str, conf: dict) -> None:
        """Counts words with SPARK_COUNT, which runs body before it saves them."""
        words = self.put_words()
        jar = self.jar("Count", f"{inputs()}/spark/jars/*", SPARK_COUNT % body)
        self.spark_submit("--class=Count", jar, self.hdfs, conf=conf)
        expect("counts", self.output(), as_lines(words))


def as_lines(counts: dict) -> list[str]:
    return sorted(f"{key}\t{count}" for key, count in counts.items())


def wordcount(job: Job) -> None:
    """MapReduce with three mappers and three reducers"""
    words = job.put_words()
    job.example("wordcount", "-Dmapreduce.job.reduces=3", f"{job.hdfs}/in", f"{job.hdfs}/out")
    expect("counts", job.output(), as_lines(words))
    expect("map outputs shuffled", job.logged(r"Shuffled Maps =(\d+)"), ["9"])
    expect("failed shuffles", job.logged(r"Failed Shuffles=(\d+)"), ["0"])


def terasort(job: Job, parts: int = 2, *options: str) -> None:
    """teragen, terasort and teravalidate on 50 MB, with a PUBLIC partition list"""
    job.example("teragen", f"-Dmapreduce.job.maps={parts}", "500000", f"{job.hdfs}/in")
    job.example(
        "terasort", f"-Dmapreduce.job.reduces={parts}", *options, f"{job.hdfs}/in", f"{job.hdfs}/sorted"
    )
    job.example("teravalidate", f"{job.hdfs}/sorted", f"{job.hdfs}/out")
    generated = int(job.logged(r"CHECKSUM=(\d+)")[0])
    expect("validation", job.output(), [f"checksum\t{generated:x}"])


STREAMING_MAPPER = """#!/bin/sh -e
echo written >"tree/$mapreduce_task_id" && grep -q written "tree/$mapreduce_task_id"
tr ' ' '\\n' | tree/bin/tag "$(cat renamed tree/link zipped/deep/part | tr -d '\\n')"
"""
STREAMING_REDUCER = """import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.*;
public class Tally extends MapReduceBase implements Reducer<Text, Text, Text, Text> {
    public void reduce(Text key, java.util.Iterator<Text> values, OutputCollector<Text, Text> out, Reporter r)
            throws java.io.IOException {
        int count = 0;
        for (; values.hasNext(); values.next()) count++;
        out.collect(key, new Text("" + count));
    }
}"""


def streaming(job: Job) -> None:
    """Hadoop streaming with -files, -archives and -libjars; runs and writes files inside an archive"""
    words = job.put_words()
    job.write("mapper.sh", STREAMING_MAPPER)
    job.write("plain", "file-")
    job.write("tree/bin/tag", '#!/bin/sh\nexec sed "s/^/$1/"\n')  # not executable until it is localized
    (job.dir / "tree/link").symlink_to(Path(job.write("tree/part", "tar-")).name)
    job.write("zipped/deep/part", "zip-")
    shutil.make_archive(job.dir / "a", "gztar", job.dir / "tree")
    shutil.make_archive(job.dir / "b", "zip", job.dir / "zipped")
    jar = job.jar("Tally", f"{job.env['HADOOP_HOME']}/lib/*", STREAMING_REDUCER)
    job.run(
        CLUSTER,
        "streaming",
        *SMALL_TASKS,
        *NO_RETRIES,
        "-files",
        "mapper.sh,plain#renamed",
        "-archives",
        "a.tar.gz#tree,b.zip#zipped",
        "-libjars",
        jar,
        "-mapper",
        "mapper.sh",
        "-reducer",
        "Tally",
        "-input",
        f"{job.hdfs}/in",
        "-output",
        f"{job.hdfs}/out",
    )
    expect("counts", job.output(), as_lines({f"file-tar-zip-{word}": count for word, count in words.items()}))


def shell(job: Job) -> None:
    """distributed shell with localized files"""
    (job.dir / "data.bin").write_bytes(os.urandom(20_000_000))
    job.write("empty", "")
    job.write("tool", '#!/bin/sh\nexec sha256sum "$@"\n')
    script = 'set -e; chmod +x tool; ./tool data.bin empty >"$REPORTS/$CONTAINER_ID"'
    job.run(*job.shell_command(script, "-localize_files", "data.bin,empty,tool"))
    expect("sums", job.reports(), [job.run("sha256sum", "data.bin", "empty")] * 2)


SPARK_COUNT = """import org.apache.spark.api.java.*;
public class Count {
    public static void main(String[] args) throws Exception {
        try (var sc = new JavaSparkContext(new org.apache.spark.SparkConf())) {
            var mapped = sc.sc().longAccumulator();
            var counts = sc.textFile(args[0] + "/in")
                .flatMap(line -> { mapped.add(1); return java.util.List.of(line.split(" ")).iterator(); })
                .mapToPair(word -> new scala.Tuple2<>(word, 1)).reduceByKey(Integer::sum, 4);
            %s
            counts.map(pair -> pair._1() + "\\t" + pair._2()).saveAsTextFile(args[0] + "/out");
            if (mapped.value() != 15000) throw new IllegalStateException("map output was made twice");
        }
    }
}"""


def spark(job: Job) -> None:
    """Spark in cluster mode, uploading its jars as one zip"""
    job.spark_java("", {"executor.instances": 2})
    expect("uploads of the jars zip", len(job.logged(r"Uploading resource \S+__spark_libs__\d+\.zip")), 1)


PANDAS_UDF = """import sys
import pandas as pd
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.getOrCreate()

@F.pandas_udf("long")
def square(ids: pd.Series) -> pd.Series:
    import os, scipy.special, sklearn.linear_model
    assert os.path.samefile(sys.prefix, "env") and pd.__file__.startswith(sys.prefix), pd.__file__
    return (2 * scipy.special.comb(ids, 2) + ids).round().astype("int64")

sums = spark.range(0, 10000, 1, 4).groupBy(F.col("id") % 7).agg(F.sum(square("id")))
sums.write.csv(sys.argv[1], sep="\\t")
spark.stop()
"""


def pyspark(job: Job) -> None:
    """PySpark with a packed conda environment and a pandas UDF"""
    job.spark_submit(
        f"--archives={inputs()}/env.tar.gz#env",
        job.write("udf.py", PANDAS_UDF),
        f"{job.hdfs}/out",
        conf={"executor.instances": 2, "pyspark.python": "./env/bin/python"},
    )
    expect(
        "sums", job.output(), as_lines({key: sum(n * n for n in range(key, 10000, 7)) for key in range(7)})
    )


def dynamic(job: Job) -> None:
    """Spark with dynamic allocation and PUBLIC jars; the node serves map output after its executors go"""
    job.run(CLUSTER, "dfs", "-put", "-d", "-t", "4", inputs() / "spark/jars", f"{job.hdfs}.jars")
    lose_executors = """counts.count();
        while (sc.sc().statusTracker().getExecutorInfos().length > 1) Thread.sleep(200);
        Thread.sleep(5000);"""
    job.spark_java(
        lose_executors,
        {
            "yarn.jars": f"hdfs://{job.hdfs}.jars/*",
            # On one node, executors would read each other's files directly.
            "shuffle.readHostLocalDisk": "false",
            "shuffle.service.enabled": "true",
            "shuffle.service.port": job.port + SPARK_SHUFFLE_OFFSET,
            "dynamicAllocation.enabled": "true",
            "dynamicAllocation.shuffleTracking.enabled": "false",
            "dynamicAllocation.maxExecutors": 2,
            "dynamicAllocation.executorIdleTimeout": "3s",
        },
    )


def logs(job: Job) -> None:
    """yarn logs: from the node while containers run, then aggregated in HDFS"""
    script = """seq 100000; echo "warning from $CONTAINER_ID" >&2; touch "$REPORTS/$CONTAINER_ID"
                while [ -d "$REPORTS" ] && [ ! -e "$REPORTS/finish" ]; do sleep 0.2; done"""
    numbers = "".join(f"{n}\n" for n in range(1, 100001))

    def check(source: str) -> None:
        text = job.run(CLUSTER, "logs", "-applicationId", job.application())
        expect("source of the logs", set(re.findall(r"LogAggregationType: (\w+)", text)), {source})
        expect(f"whole {source} stdouts", text.count(numbers), 2)
        expect(
            f"{source} stderrs",
            sorted(re.findall(r"warning from (container_\w+)", text)),
            sorted(report.name for report in job.dir.glob("container_*")),
        )

    with job.background(*job.shell_command(script)) as client:
        wait_for("two containers", lambda: len(job.reports()) == 2)
        check("LOCAL")
        tail = job.run(
            CLUSTER,
            "logs",
            "-containerId",
            next(job.dir.glob("container_*")).name,
            "-log_files",
            "stdout",
            "-size",
            "-13",
        )
        expect("tail", re.findall(r"(?m)^\d+$", tail), ["99999", "100000"])
        job.write("finish", "")
        expect("exit status of the client", client.wait(COMMAND_TIMEOUT_S), 0)
    wait_for(
        "the node to report its upload",
        lambda: (
            "Log Aggregation Status : SUCCEEDED"
            in job.run(CLUSTER, "yarn", "application", "-status", job.application())
        ),
    )
    check("AGGREGATED")


def processes_of(application: str) -> list[int]:
    mark = application.replace("application", r"(^|\0)CONTAINER_ID=container(_e\d+)?").encode() + b"_"
    pids = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            if re.search(mark, environ.read_bytes()):
                pids.append(int(environ.parent.name))
    return pids


def kill(job: Job) -> None:
    """yarn application -kill leaves no folder and no process, even orphans that ignore SIGTERM"""
    script = """trap '' TERM; (sleep 600 & echo "$!,$LOCAL_DIRS" >"$REPORTS/$CONTAINER_ID"); sleep 600"""
    with job.background(*job.shell_command(script)):
        wait_for("two containers", lambda: sum(map(bool, job.reports())) == 2)
        application = job.application()
        orphans, *folders = zip(*(report.strip().split(",") for report in job.reports()), strict=True)
        try:
            expect("orphans not seen", set(map(int, orphans)) - set(processes_of(application)), set())
            job.run(CLUSTER, "yarn", "application", "-kill", application)
            wait_for("every process to end", lambda: not processes_of(application), 30)
        finally:
            for pid in processes_of(application):
                os.kill(pid, signal.SIGKILL)
    wait_for("the application's folders to go", lambda: not any(os.path.exists(f) for f, _ in folders), 30)
    status = job.run(CLUSTER, "yarn", "application", "-status", application)
    expect("final state", re.findall(r"Final-State : (\w+)", status), ["KILLED"])


# Spark's own class of this name ships in its full distribution, not its Python package. This stand-in starts
# the same server, Spark's ExternalBlockHandler, without authentication, recovery or push-based shuffle.
SPARK_SHUFFLE_CLASS = "org.apache.spark.network.yarn.YarnShuffleService"
SPARK_SHUFFLE_OFFSET = 63
SPARK_SHUFFLE = """package org.apache.spark.network.yarn;
import org.apache.hadoop.yarn.server.api.*;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.util.*;
public class YarnShuffleService extends AuxiliaryService {
    private ExternalBlockHandler blocks;
    public YarnShuffleService() { super("spark_shuffle"); }
    protected void serviceInit(org.apache.hadoop.conf.Configuration site) throws Exception {
        var conf = new TransportConf("shuffle", MapConfigProvider.EMPTY);
        blocks = new ExternalBlockHandler(conf, null);
        new org.apache.spark.network.TransportContext(conf, blocks, true)
            .createServer("localhost", site.getInt("spark.shuffle.service.port", 7337), java.util.List.of());
    }
    public void initializeApplication(ApplicationInitializationContext context) {}
    public void stopApplication(ApplicationTerminationContext context) {
        blocks.applicationRemoved(context.getApplicationId().toString(), false);
    }
    public java.nio.ByteBuffer getMetaData() { return java.nio.ByteBuffer.allocate(0); }
}"""


def spark_shuffle_classpath(cluster) -> str:
    jars = f"{inputs()}/spark/jars/*"
    classes = inputs().parent / f"stock-spark-shuffle-{zlib.crc32(SPARK_SHUFFLE.encode())}"
    if not any(classes.rglob("*.class")):
        cluster.run("install")
        classes.mkdir(exist_ok=True)
        source = classes / "YarnShuffleService.java"
        source.write_text(SPARK_SHUFFLE)
        subprocess.run(
            [
                "javac",
                "-proc:none",
                "-cp",
                f"{cluster.client_env()['HADOOP_HOME']}/lib/*:{jars}",
                "-d",
                classes,
                source,
            ],
            check=True,
        )
    return f"{classes}:{jars}"


def settings(names: list[str], cluster) -> dict:
    """What the node needs for these jobs. The ResourceManager too must have log aggregation on for `logs`."""
    result = {}
    if "logs" in names:
        result["yarn.log-aggregation-enable"] = "true"
    if "dynamic" in names:
        result |= {
            "yarn.nodemanager.aux-services": "mapreduce_shuffle,spark_shuffle",
            "yarn.nodemanager.aux-services.spark_shuffle.class": SPARK_SHUFFLE_CLASS,
            "yarn.nodemanager.aux-services.spark_shuffle.classpath": spark_shuffle_classpath(cluster),
            "spark.shuffle.service.port": cluster.port + SPARK_SHUFFLE_OFFSET,
        }
    return result


JOBS = {
    job.__name__: job for job in (shell, kill, logs, wordcount, terasort, streaming, spark, pyspark, dynamic)
}


@contextmanager
def running(name: str, cluster):
    """A job that fails keeps its folder, with its clients' output in client.log."""
    job = Job(name, cluster)
    try:
        yield job
    except (Failure, subprocess.TimeoutExpired) as error:
        tail = job.log.read_text()[-3000:]
        if job.application():
            job.run("timeout", "30", CLUSTER, "yarn", "application", "-kill", job.application(), check=False)
        raise Failure(f"{error}; {job.log} ends with:\n{tail}") from None
    shutil.rmtree(job.dir)


def run(name: str, cluster) -> None:
    with running(name, cluster) as job:
        JOBS[name](job)
