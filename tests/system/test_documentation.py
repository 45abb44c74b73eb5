"""The manual, the man page and the completions keep up with the code."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KEY = re.compile(r"(?:yarn|hadoop|dfs|fs|mapreduce|ipc|ssl|security|locfs|nmd)\.[\w.-]*\w")
NOT_KEYS = {"hadoop.auth"}  # a cookie
STRING = r'"(?:[^"\\\n]|\\.)*"'


def keys_in(source: str, macros: dict[str, str]):
    """The string constants that look like keys, with macros and adjacent literals joined."""
    source = re.sub(r"#include.*", "", source)
    macros = {**macros, **dict(re.findall(r"#define (\w+)[\s\\]+(.*\".*)", source))}
    source = re.sub(r"#define \w+", "#define", source)
    for _ in range(3):
        source = re.sub(rf"{STRING}|\w+", lambda word: macros.get(word[0], word[0]), source)
    for run in re.findall(rf"(?:{STRING}\s*)+", source):
        text = "".join(piece[1:-1] for piece in re.findall(STRING, run))
        if KEY.fullmatch(text):
            yield text


def test_every_key_in_the_source_is_documented():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    # A family of keys is documented as, for example, dfs.namenode.rpc-address.NAMESERVICE.ID.
    documented = {re.sub(r"(\.[A-Z_]{2,})+$", "", word) for word in re.findall(r"[\w.-]*\w", manual)}
    documented |= NOT_KEYS
    sources = [
        path
        for folder in ("common", "locfs", "nmd", "proto", "tools", "tracker")
        for path in (ROOT / folder).rglob("*.[ch]")
    ]
    headers = "".join(path.read_text() for path in sources if path.suffix == ".h")
    macros = dict(re.findall(r"#define (\w+) (\".*)", headers))
    keys = {key: str(path.relative_to(ROOT)) for path in sources for key in keys_in(path.read_text(), macros)}

    assert "yarn.nodemanager.local-dirs" in keys and "yarn.nodemanager.amrmproxy.enabled" in keys
    assert {key: path for key, path in keys.items() if key not in documented} == {}


def help_of(*command: str) -> str:
    return subprocess.check_output(["nmctl", *command, "--help"], text=True)


def test_the_man_page_has_every_command_and_option():
    page = (ROOT / "docs/man/nmctl.1.scd").read_text()
    commands = re.findall(r"^  ([a-z]+) ", help_of(), re.MULTILINE)
    assert "run" in commands

    for command in commands:
        assert re.search(rf"^## (.*, )?{command}\b", page, re.MULTILINE)
        assert [option for option in re.findall(r"--[a-z-]+", help_of(command)) if option not in page] == []


def complete(line: str) -> list[str]:
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _nmctl; echo "${COMPREPLY[@]}"'
    return subprocess.check_output(
        ["bash", "-c", script, ROOT / "etc/completions/nmctl.bash", *line.split(" ")], text=True
    ).split()


def test_bash_completes_commands_options_and_ids(locfs):
    [resource] = locfs.json("fetch", locfs.file("a", "x"))

    assert complete("nmctl p") == ["ps", "pin"]
    assert complete("nmctl --conf x evict --d") == ["--dry-run"]
    assert complete("nmctl run --policy o") == ["on-demand"]
    assert complete(f"nmctl --conf {locfs.conf} pin ") == [str(resource["id"])]
