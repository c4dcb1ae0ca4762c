"""Time and peak memory of whole `slidewin` processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import DATA, header, row

SMALL = Path(__file__).parents[1] / "examples" / "astronaut.jpg"
ENLARGE = "import sys; from PIL import Image; Image.open(sys.argv[1]).resize((8192, 6144)).save(sys.argv[2])"


def measure(*arguments, repeats=5, env=None):
    """The best time and the most memory."""
    times, peaks = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [Path(sys.executable).with_name("slidewin"), *arguments]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        times.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 1024)
    return f"{min(times):.2f} s", f"{max(peaks):.0f} MB"


def main():
    with tempfile.TemporaryDirectory() as folder:
        large, env = Path(folder, "large.jpg"), os.environ | {"NUMBA_CACHE_DIR": folder}
        # In a process of its own, since a child inherits its parent's peak.
        subprocess.run([sys.executable, "-c", ENLARGE, DATA / "street" / "berlin_01.jpg", large], check=True)
        header("Command", "Time", "Peak memory")
        row("`slidewin --help`", *measure("--help"))
        row("`slidewin detect`, 512×512, the first time", *measure("detect", SMALL, repeats=1, env=env))
        row("The same again", *measure("detect", SMALL, env=env))
        row("A 50-megapixel JPEG", *measure("detect", large, repeats=1, env=env))
        row("The same with `--draw`", *measure("detect", large, "--draw", Path(folder, "drawn"), repeats=1, env=env))


if __name__ == "__main__":
    main()
