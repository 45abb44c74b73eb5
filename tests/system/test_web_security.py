"""HTTPS, SPNEGO and ACLs on nmd's web server."""

import os
import socket
import ssl
import subprocess

import pytest

from harness import make_tar, wait_for, write_site
from web_node import ADDRESS, Web

HTTPS = {"yarn.http.policy": "HTTPS_ONLY", "yarn.nodemanager.webapp.https.address": "localhost:0"}
ACLS = {"yarn.acl.enable": "true", "yarn.admin.acl": "boss operators", "nmd.user": "nobody"}
KEY = "hadoop.http.authentication."


def run(script: str, folder, env: dict | None = None) -> str:
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=env, text=True, capture_output=True, timeout=120, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(node) -> str:
    assert node.spawn("nmd").wait(60) == 1
    return node.log("nmd").splitlines()[-1]


def test_logs_and_the_page_obey_acls(make_node):
    groups = {"hadoop.user.group.static.mapping.overrides": "olga=staff,operators;eve=staff"}
    web = Web(make_node(ADDRESS | ACLS | groups).start())
    archive = web.node.file("a.tgz", make_tar({"a": b"1"}))
    container, process = web.start_container(
        "echo text >out", "--user", "alice", "--archive", archive, "--visibility", "PRIVATE"
    )
    name = container["id"]
    paths = [
        f"/ws/v1/node/containers/{name}/logs",
        f"/ws/v1/node/containers/{name}/logs/out",
        f"/node/containerlogs/{name}/alice/out",
        f"/node/data/log/{name}/out",
    ]
    expected = {"alice": 200, "boss": 200, "olga": 200, "eve": 403, "": 403}

    def statuses() -> dict:
        return {
            user: max(found)
            for user in expected
            if len(found := {web.status(f"{path}?user.name={user}") for path in paths}) == 1
        }

    assert statuses() == expected
    for user, status in expected.items():
        assert len(web.json(f"/node/data/state?user.name={user}")["containers"]) == (status == 200)
        assert len(web.json(f"/node/data/cache?user.name={user}")["resources"]) == (status == 200)
    web.finish(container, process)
    wait_for(lambda: web.json("/ws/v1/node/apps?state=FINISHED")["apps"])
    assert statuses() == expected
    web.node.restart("nmd")
    assert (web.status(f"{paths[1]}?user.name=eve"), web.status(f"{paths[1]}?user.name=boss")) == (403, 200)


def test_diagnostics_go_only_to_those_who_may_read_the_logs(make_node):
    web = Web(make_node(ADDRESS | ACLS | {"yarn.nodemanager.delete.debug-delay-sec": 600}).start())
    web.node.sh("true", "--file", "/missing/private", "--user", "alice", check=False)
    [container] = web.json("/ws/v1/node/containers")["containers"]["container"]

    for path in ("/ws/v1/node/containers", f"/ws/v1/node/containers/{container['id']}"):
        assert "private" in web.text(f"{path}?user.name=alice")
        assert "private" not in web.text(f"{path}?user.name=eve")


def test_cookie_stands_for_a_name_only_as_it_was_signed(make_node):
    admins_only = {
        "hadoop.security.instrumentation.requires.admin": "true",
        "hadoop.security.authorization": "true",
    }
    web = Web(make_node(ADDRESS | ACLS | admins_only | {f"{KEY}simple.anonymous.allowed": "false"}).start())
    boss, eve = (
        web.open(f"/?user.name={user}", "OPTIONS").headers["Set-Cookie"].split(";")[0]
        for user in ("boss", "eve")
    )

    assert [web.status("/jmx", Cookie=cookie) for cookie in (boss, eve, eve.replace("eve", "boss"), "")] == [
        200,
        403,
        401,
        401,
    ]


@pytest.mark.parametrize(
    "key, value",
    [
        (f"{KEY}type", "org.example.Handler"),
        ("hadoop.http.filter.initializers", "org.example.Filter"),
        ("yarn.http.policy", "HTTP_AND_HTTPS"),
    ],
)
def test_protection_that_nmd_cannot_give_is_refused_by_key(make_node, key, value):
    assert key in refusal(make_node(ADDRESS | {key: value}))


def test_other_origins_may_read_only_when_allowed(make_node):
    cors = {
        "yarn.nodemanager.webapp.cross-origin.enabled": "true",
        "hadoop.http.cross-origin.allowed-origins": "http://*.rm.invalid",
    }
    web = Web(make_node(ADDRESS | cors).start())

    for origin, allowed in {
        "http://a.rm.invalid": "http://a.rm.invalid",
        "http://other.invalid": None,
    }.items():
        assert web.open("/ws/v1/node", Origin=origin).headers["Access-Control-Allow-Origin"] == allowed


@pytest.mark.parametrize("kind, algorithm", [("JKS", "EC"), ("PKCS12", "RSA")])
def test_https_serves_the_key_of_a_java_keystore(make_node, kind, algorithm):
    node = make_node(HTTPS).start("locfs")
    key_password = "key-secret" if kind == "JKS" else "store-secret"
    keytool = f"keytool -J-XX:TieredStopAtLevel=1 -keystore store -storetype {kind} -storepass store-secret"
    run(
        f"{keytool} -genkeypair -keyalg {algorithm} -keypass {key_password} -dname CN=localhost",
        node.files,
    )
    trusted = ssl.create_default_context(cadata=run(f"{keytool} -exportcert -rfc", node.files))
    site = {"ssl.server.keystore.location": node.files / "store", "ssl.server.keystore.password": "wrong"}

    assert "ssl.server.keystore.location" in refusal(node)
    write_site(node.conf / "ssl-server.xml", site)
    assert "the password is wrong" in refusal(node)

    site |= {"ssl.server.keystore.password": "store-secret", "ssl.server.keystore.keypassword": key_password}
    write_site(node.conf / "ssl-server.xml", site)
    assert Web(node.start("nmd"), trusted).json("/ws/v1/node")["nodeInfo"]["nodeHealthy"]
    with pytest.raises(ConnectionError):
        Web(node).open("/ws/v1/node")


@pytest.fixture
def kerberos(tmp_path):
    """The environment of a realm with keytabs for HTTP/localhost, Boss and eve."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        kdc = f"127.0.0.1:{probe.getsockname()[1]}"
    (tmp_path / "krb5.conf").write_text(
        "[libdefaults]\ndefault_realm = WEB.TEST\ndns_lookup_kdc = false\ndns_lookup_realm = false\n"
        'dns_uri_lookup = false\ndns_canonicalize_hostname = false\nqualify_shortname = ""\n'
        "udp_preference_limit = 1\n"
        f'[realms]\nWEB.TEST = {{\nkdc = {kdc}\nkdc_listen = ""\nkdc_tcp_listen = {kdc}\n'
        f"database_name = {tmp_path}/db\nkey_stash_file = {tmp_path}/stash\n}}\n"
    )
    env = os.environ | dict.fromkeys(["KRB5_CONFIG", "KRB5_KDC_PROFILE"], str(tmp_path / "krb5.conf"))
    env |= {"KRB5CCNAME": f"FILE:{tmp_path}/tickets", "KRB5RCACHEDIR": str(tmp_path)}
    run(
        "kdb5_util create -s -P master; for name in HTTP/localhost Boss eve; do"
        " kadmin.local addprinc -randkey $name; kadmin.local ktadd -k ${name%/*}.keytab $name; done",
        tmp_path,
        env,
    )
    with subprocess.Popen(["krb5kdc", "-n"], env=env) as server:
        try:
            wait_for(lambda: run("kinit -kt eve.keytab eve && echo ready || true", tmp_path, env), "the KDC")
            yield env
        finally:
            server.kill()


def test_spnego_names_the_caller(make_node, kerberos, tmp_path):
    node = make_node(
        ADDRESS
        | ACLS
        | {
            f"{KEY}type": "kerberos",
            f"{KEY}kerberos.principal": "HTTP/localhost@WEB.TEST",
            f"{KEY}kerberos.keytab": tmp_path / "eve.keytab",
            "hadoop.security.auth_to_local": "RULE:[1:$1@$0](.*@WEB.TEST)s/@.*//L",
        }
    ).start("locfs")
    node.env |= {key: value for key, value in kerberos.items() if key.startswith("KRB5")}
    assert f"{KEY}kerberos.keytab" in refusal(node)
    node.configure({f"{KEY}kerberos.keytab": tmp_path / "HTTP.keytab"})
    web = Web(node.start("nmd"))
    container, _ = web.start_container("echo text >out")
    path = f"/node/data/log/{container['id']}/out"
    curl = f"curl -s --noproxy '*' -o /dev/null -w '%{{http_code}}' http://localhost:{web.port}{path}"

    assert web.status(f"{path}?user.name=boss") == 401
    assert web.status(path, Authorization="Negotiate AAAA") == 403
    assert run(f"{curl} --negotiate -u:", tmp_path, kerberos) == "403"
    assert run(f"kinit -kt Boss.keytab Boss; {curl} --negotiate -u: -c cookies", tmp_path, kerberos) == "200"
    assert run(f"{curl} -b cookies", tmp_path, kerberos) == "200"
