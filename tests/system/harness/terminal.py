"""A program on a pseudo-terminal, as a person would run it."""

import os
import pty
import select
import subprocess
from contextlib import suppress

from .host import wait_for
from .node import TIMEOUT_S, check_output_is_clean


class Terminal:
    def __init__(self, command: list[str]):
        self.fd, self.device = pty.openpty()
        self.screen = b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.device)
        env = {**os.environ, "TERM": "xterm"}
        self.process = subprocess.Popen(["setsid", "--ctty", *command], env=env, **streams)

    def read(self) -> str:
        """Everything shown so far."""
        with suppress(OSError):
            while select.select([self.fd], [], [], 0)[0]:
                self.screen += os.read(self.fd, 1 << 16)
        return self.screen.decode(errors="replace")

    def expect(self, text: str) -> None:
        wait_for(lambda: text in self.read(), f"{text!r} on the terminal")

    def type(self, keys: str) -> None:
        os.write(self.fd, keys.encode())

    def wait(self) -> int:
        def has_ended() -> bool:
            self.read()
            return self.process.poll() is not None

        wait_for(has_ended, "the program to end", TIMEOUT_S)
        check_output_is_clean(self.read(), self.process.args[2])
        return self.process.returncode

    def __enter__(self) -> Terminal:
        return self

    def __exit__(self, *_) -> None:
        print(repr(self.read()[-4000:]))
        self.process.kill()
        self.process.wait()
        os.close(self.fd)
        os.close(self.device)
