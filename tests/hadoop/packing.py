"""Archives for tests, built in memory."""

import gzip
import hashlib
import io
import tarfile
import time
import zipfile

MTIME = 1_600_000_000


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def member(name: str, data: bytes = b"", **fields) -> tuple[tarfile.TarInfo, bytes]:
    info = tarfile.TarInfo(name)
    for key, value in {"size": len(data), "mtime": MTIME, **fields}.items():
        setattr(info, key, value)
    return info, data


def symlink(name: str, target) -> tuple[tarfile.TarInfo, bytes]:
    return member(name, type=tarfile.SYMTYPE, linkname=str(target))


def tar_of(*members, **options) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", **{"format": tarfile.GNU_FORMAT, **options}) as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def tgz_of(*members, **options) -> bytes:
    return gzip.compress(tar_of(*members, **options))


def zip_of(
    files: dict[str, bytes], modes: dict[str, int] | None = None, method: int = zipfile.ZIP_DEFLATED
) -> bytes:
    """A member without a mode looks as if it was packed on Windows."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name, time.localtime(MTIME)[:6])
            mode = (modes or {}).get(name)
            info.create_system, info.external_attr = (3, mode << 16) if mode else (0, 0x20)
            archive.writestr(info, data, method)
    return out.getvalue()


def packed(name: str, files: dict[str, bytes]) -> bytes:
    """The files in the format that the name's suffix promises."""
    if name.lower().endswith((".zip", ".jar")):
        return zip_of(files)
    pack = tar_of if name.lower().endswith(".tar") else tgz_of
    return pack(*(member(*file) for file in files.items()))
