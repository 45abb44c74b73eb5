"""Jobs on a secure cluster: Kerberos, privacy on every connection, and a Unix account for each user."""

import pwd
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import workloads
from containers import eventually
from testbed import Testbed

# Every Debian system has these accounts, so the test adds none.
JOBS = {"games": workloads.wordcount, "news": lambda job: job.spark_java("", {"executor.instances": 1})}
TICKET_LIFE_S = 10
LINUX_EXECUTOR = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor"


def kerberos_tool(cluster: Testbed, *argv) -> None:
    env = cluster.client_env()
    env |= {"KRB5_KDC_PROFILE": env["KRB5_CONFIG"], "PATH": env["PATH"] + ":/usr/sbin"}
    subprocess.run(argv, env=env, cwd=cluster.dir / "kerberos", check=True, timeout=60)


@pytest.fixture
def secure(clusters):
    cluster = clusters("kerberos,ha,ec,kms")
    for user in JOBS:
        kerberos_tool(cluster, "kadmin.local", "addprinc", "-randkey", user)
        kerberos_tool(cluster, "kadmin.local", "ktadd", "-k", f"{user}.keytab", user)
        kerberos_tool(cluster, "kinit", "-k", "-t", f"{user}.keytab", "-c", f"{user}.ccache", user)
    cluster.run(
        "dfs",
        "-Dfs.permissions.umask-mode=000",
        "-mkdir",
        *(f"/user/{user}" for user in JOBS),
        CLUSTER_USER="hdfs",
    )
    (cluster.conf / "container-executor.cfg").write_text(f"allowed.system.users={','.join(JOBS)}\n")
    kerberos_tool(cluster, "kadmin.local", "modprinc", "-maxlife", f"{TICKET_LIFE_S}s", "nm/localhost")
    yield cluster
    cluster.node.stop()
    kerberos_tool(cluster, "kadmin.local", "modprinc", "-maxlife", "1d", "nm/localhost")


def run_as(cluster: Testbed, user: str) -> str:
    """Returns the application's id."""
    with workloads.running(user, Testbed(cluster.env | {"CLUSTER_USER": user})) as job:
        job.hdfs = f"/tmp{job.hdfs}"
        job.env["JAVA_TOOL_OPTIONS"] = f"-Djava.security.krb5.conf={job.env['KRB5_CONFIG']}"
        # Java takes minutes to upload Spark's jars under this cluster's 3DES.
        job.write("spark-defaults.conf", f"spark.yarn.jars local:{workloads.inputs()}/spark/jars/*\n")
        job.env["SPARK_CONF_DIR"] = str(job.dir)
        JOBS[user](job)
        return job.application()


def test_two_users_run_mapreduce_and_spark_at_once_while_the_nodes_ticket_expires(secure):
    node = secure.node
    node.configure({"yarn.nodemanager.container-executor.class": LINUX_EXECUTOR, "nmd.user": "daemon"})
    expired = time.monotonic() + TICKET_LIFE_S + 1
    registrations = secure.log("nodemanager").count("registered with ResourceManager")
    earlier = set(node.log_dir.glob("application_*"))

    with ThreadPoolExecutor() as threads:
        runs = {user: threads.submit(run_as, secure, user) for user in JOBS}
        assert eventually(
            lambda: (
                len(set(node.log_dir.glob("application_*")) - earlier) == 2
                or any(run.done() for run in runs.values())
            ),
            200,
        )
        time.sleep(max(0, expired - time.monotonic()))
        # An open connection outlives its ticket, so make the node open a new one.
        secure.run("failover", "resourcemanager")
        applications = {user: run.result() for user, run in runs.items()}

    assert secure.log("nodemanager").count("registered with ResourceManager") == registrations + 1
    for user, application in applications.items():
        owners = {path.stat().st_uid for path in node.log_dir.glob(f"{application}/*/stderr")}
        assert owners == {pwd.getpwnam(user).pw_uid}
