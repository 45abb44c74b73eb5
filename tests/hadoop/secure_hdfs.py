"""Uploads to a Kerberos cluster's HDFS, and restarts of it with other protection."""

import subprocess
from pathlib import Path

from containers import eventually
from storage import FILES

TOKENS = "HADOOP_TOKEN_FILE_LOCATION"


def stage(testbed, scratch: Path, *urls: str, files: dict[str, bytes] = FILES) -> Path:
    """Uploads the files as alice to each hdfs: URL, and returns the file of her tokens."""
    (scratch / "files").mkdir()
    for name, data in files.items():
        (scratch / "files" / name).write_bytes(data)
    testbed.run("java", "StageFiles", scratch / "files", scratch / "tokens", *urls)
    return scratch / "tokens"


def restart_hdfs_with(testbed, settings: dict) -> None:
    def reports() -> int:
        return testbed.log("datanode").count("Successfully sent block report")

    testbed.run("stop", "datanode", "namenode")
    testbed.run("configure")
    site, before = testbed.conf / "hdfs-site.xml", reports()
    rows = "".join(f"<property><name>{k}</name><value>{v}</value></property>" for k, v in settings.items())
    site.write_text(site.read_text().replace("</configuration>", rows + "</configuration>"))
    testbed.run("start", "namenode", "datanode")
    assert eventually(lambda: reports() > before, 120)


def restart_hdfs_with_https(testbed) -> tuple[str, Path]:
    """Returns the NameNode's HTTPS address, and the certificate to trust."""
    store, authority = testbed.dir / "server.p12", testbed.dir / "authority.pem"
    keytool = ["keytool", "-keystore", store, "-storepass", "secret"]
    subprocess.run([*keytool, "-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost"], check=True)
    subprocess.run([*keytool, "-exportcert", "-rfc", "-file", authority], check=True)
    for side, kind in ("server", "keystore"), ("client", "truststore"):
        values = {"location": store, "password": "secret", "keypassword": "secret"}
        rows = (
            f'<property name="ssl.{side}.{kind}.{key}" value="{value}"/>' for key, value in values.items()
        )
        (testbed.conf / f"ssl-{side}.xml").write_text(f"<configuration>{''.join(rows)}</configuration>")
    address = f"localhost:{testbed.port + 75}"
    restart_hdfs_with(
        testbed,
        {
            "dfs.http.policy": "HTTPS_ONLY",
            "dfs.namenode.https-address": address,
            "dfs.datanode.https.address": f"localhost:{testbed.port + 76}",
            "hadoop.http.authentication.type": "kerberos",
            "hadoop.http.authentication.kerberos.principal": "HTTP/localhost@CLUSTER.TEST",
            "hadoop.http.authentication.kerberos.keytab": testbed.dir / "kerberos/HTTP.keytab",
        },
    )
    return address, authority
