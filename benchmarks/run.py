"""Prints `docs/benchmarks.md` with this machine's hardware and freshly measured tables.

In that page, what follows `<!-- run SCRIPT ARGUMENTS -->`, up to `<!-- end -->`, is that script's output.
"""

import argparse
import datetime
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from common import PEERS

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
BLOCK = re.compile(r"(?<=<!-- run )([^>]+) -->\n.*?(?=<!-- end -->)", re.DOTALL)
PACKAGES = ("numba", "numpy", "opencv-python-headless", "onnxruntime", "openvino", "rasterio", "distributed")


def hardware():
    import llvmlite.binding as llvm

    import slidewin as sw

    features = [name for name in ("avx2", "avx512f", "avx512bf16", "neon") if llvm.get_host_cpu_features().get(name)]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"Measured on {datetime.date.today()}, on {sw.get_threads()} cores of `{llvm.get_host_cpu_name()}` "
        f"({', '.join(features)}) with {memory:.0f} GB, under {platform.system()}.\n"
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in PACKAGES)}."
    )


def output_of(command):
    """What a block should hold, or None if it cannot be measured here."""
    script, *arguments = command.split()
    if script == "hardware":
        return hardware()
    if script in ("networks", "tiling_speed") and not PEERS.exists():
        print(f"Kept the last figures of `{command}`: it needs {PEERS}; see `make bench`.", file=sys.stderr)
        return None
    python = PEERS if script == "networks" else sys.executable
    done = subprocess.run([python, FOLDER / f"{script}.py", *arguments], stdout=subprocess.PIPE, text=True, check=True)
    return done.stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the sections whose titles have one of these; all take an hour")
    parser.add_argument("--write", action="store_true", help="also put the tables into the page")
    options = parser.parse_args()

    def measured(block):
        text = output_of(block[1])
        return block[0] if text is None else f"{block[1]} -->\n\n{text}\n\n"

    for index, section in enumerate(re.split(r"(?m)^(?=## )", PAGE.read_text("utf-8"))):
        title = section.partition("\n")[0].lower()
        if not index or not options.words or any(word.lower() in title for word in options.words):
            fresh = BLOCK.sub(measured, section)
            print(re.sub(r"<!--.*?-->\n+", "", fresh), end="", flush=True)
            if options.write:
                PAGE.write_text(PAGE.read_text("utf-8").replace(section, fresh), "utf-8")


if __name__ == "__main__":
    main()
