"""conda_create.py PREFIX CACHE SPEC... creates an environment from conda-forge, without conda itself."""

import asyncio
import os
import sys

from rattler import Gateway, VirtualPackage, install, solve


async def create(prefix: str, cache: str, *specs: str) -> None:
    records = await solve(
        ["conda-forge"], specs, gateway=Gateway(cache_dir=cache), virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(*sys.argv[1:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
