"""What the system tests share. The fixtures are in conftest.py."""

from .archives import make_tar, make_zip
from .host import alive, mounts_under, processes_of, wait_for
from .http_source import HttpSource
from .node import Node, check_output_is_clean, write_site
from .terminal import Terminal

__all__ = [
    "HttpSource",
    "Node",
    "Terminal",
    "alive",
    "check_output_is_clean",
    "make_tar",
    "make_zip",
    "mounts_under",
    "processes_of",
    "wait_for",
    "write_site",
]
