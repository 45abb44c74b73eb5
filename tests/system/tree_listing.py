"""Describes directory trees so that two can be compared. As a program, prints those of its arguments."""

import hashlib
import json
import os
import stat
import sys


def list_tree(top) -> dict[str, dict]:
    """By relative path. `same_as` is the first name of a file that has several."""
    paths = [
        os.path.join(folder, name) for folder, folders, files in os.walk(top) for name in folders + files
    ]
    tree, first_names = {}, {}
    for path in sorted(paths):
        status, name = os.lstat(path), os.path.relpath(path, top)
        tree[name] = entry = {"mtime_ns": status.st_mtime_ns}
        if stat.S_ISLNK(status.st_mode):
            entry["target"] = os.readlink(path)
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb") as file:
                entry["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
            entry |= {"size": status.st_size, "links": status.st_nlink}
            entry["same_as"] = first_names.setdefault(status.st_ino, name)
    return tree


def without_directory_times(tree: dict[str, dict]) -> dict[str, dict]:
    """For archives that leave those to the moment of unpacking."""
    return {name: entry if len(entry) > 1 else {} for name, entry in tree.items()}


if __name__ == "__main__":
    json.dump({top: list_tree(top) for top in sys.argv[1:]}, sys.stdout)
