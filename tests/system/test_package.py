"""The .deb that $DEB names, and an install from a clone. Neither touches the real system."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import make_tar

CHECKOUT = Path(__file__).resolve().parents[2]

# Changes to the system go to an overlay, the checkout is hidden, and systemd seems not to run.
SANDBOX = """
mount -t tmpfs scratch "$SCRATCH"
for dir in usr etc var/lib var/log var/cache; do
    mkdir -p "$SCRATCH/$dir"/{upper,work}
    mount -t overlay overlay -o "lowerdir=/$dir,upperdir=$SCRATCH/$dir/upper,workdir=$SCRATCH/$dir/work" /$dir
done
rm -f /var/lib/man-db/auto-update
cp "$DEB" "$SCRATCH/nmd.deb"
cd "$SCRATCH"
mount -t tmpfs hidden "$CHECKOUT"
mount -t tmpfs hidden /run
export PATH=/usr/sbin:/usr/bin:/sbin:/bin XDG_CACHE_HOME=$SCRATCH/cache
"""

# As the units do, but on the sample configuration.
START_NODE = """
export HADOOP_CONF_DIR=/etc/hadoop/conf
mkdir -p $HADOOP_CONF_DIR
cp /usr/share/doc/nmd/examples/yarn-site.xml $HADOOP_CONF_DIR
sed -i 's/>yarn</>nobody</; /aux-services/d' $HADOOP_CONF_DIR/yarn-site.xml
for dir in /var/{lib,log}/nmd; do mount --mkdir -t tmpfs -o mode=755 disk $dir; done
nmctl doctor
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
locfs & until nmctl ls &>/dev/null; do kill -0 $!; sleep 0.05; done
nmd & until nmctl ps &>/dev/null; do kill -0 $!; sleep 0.05; done
"""


def run_script(node, script: str, *wrapper: str, timeout_s: int = 120) -> None:
    env = {
        **os.environ,
        "SCRATCH": str(node.root / "scratch"),
        "CHECKOUT": str(CHECKOUT),
        "ARCHIVE": str(node.file("a.tgz", make_tar({"m": b"member"}))),
    }
    os.mkdir(env["SCRATCH"])
    subprocess.run([*wrapper, "bash", "-exc", script], env=env, check=True, timeout=timeout_s)


@pytest.mark.skipif("DEB" not in os.environ, reason="tests/run package builds the .deb")
def test_the_deb_installs_runs_a_job_and_goes_again(make_node):
    script = f"""{SANDBOX}
    dpkg --path-include='/usr/share/*' --install nmd.deb
    id locfs
    for page in nmctl locfs nmd; do man --where $page; done
    systemd-analyze verify locfs.service nmd.service 2>&1 | tee complaints
    [[ ${{PIPESTATUS[0]}} == 0 && ! -s complaints ]]
    [[ $(nmctl run --archive "$ARCHIVE#a" cat a/m) == member ]]
    {START_NODE}
    [[ $(nmctl run --archive "$ARCHIVE#a" sh -c 'id -un; cat a/m') == $'nobody\\nmember' ]]
    nmctl drain
    dpkg --purge nmd
    [[ ! -e /usr/bin/nmctl && ! -e /etc/default/nmd ]]
    """

    run_script(make_node(), script, "unshare", "--mount")


@pytest.mark.slow
def test_an_install_from_a_clone_runs_a_job_with_the_clone_gone(make_node):
    script = """
    cd "$SCRATCH"
    git -c safe.directory='*' clone "file://$CHECKOUT" clone
    (cd clone && meson setup --prefix "$SCRATCH/prefix" build && meson install -C build)
    rm -rf clone
    export PATH=/usr/bin:/bin XDG_CACHE_HOME=$SCRATCH/cache
    [[ $(prefix/bin/nmctl run --archive "$ARCHIVE#a" cat a/m) == member ]]
    """

    run_script(make_node(), script, timeout_s=1200)
