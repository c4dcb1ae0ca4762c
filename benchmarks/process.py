"""Time and peak memory of whole `slidewin` processes."""

import os
import tempfile
from pathlib import Path

from common import DATA, cost, header, measure, row
from PIL import Image

SMALL = Path(__file__).parents[1] / "examples" / "astronaut.jpg"


def main():
    with tempfile.TemporaryDirectory() as folder:
        large, env = Path(folder, "large.jpg"), os.environ | {"NUMBA_CACHE_DIR": folder}
        Image.open(DATA / "street" / "berlin_01.jpg").resize((8192, 6144)).save(large)
        header("Command", "Time", "Peak memory")
        row("`slidewin --help`", *cost(*measure("--help", repeats=5)))
        row("`slidewin detect`, 512×512, the first time", *cost(*measure("detect", SMALL, env=env)))
        row("The same again", *cost(*measure("detect", SMALL, repeats=5, env=env)))
        row("A 50-megapixel JPEG", *cost(*measure("detect", large, env=env)))
        row("The same with `--draw`", *cost(*measure("detect", large, "--draw", Path(folder, "drawn"), env=env)))


if __name__ == "__main__":
    main()
