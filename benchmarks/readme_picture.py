"""Makes `docs/picture.jpg`: the built-in `face`, and copies of one coin. The coins come with scikit-image."""

from pathlib import Path

from PIL import Image
from skimage.data import coins

import slidewin as sw

ROOT, HEIGHT = Path(__file__).parents[1], 440


def main():
    portrait = Image.open(ROOT / "examples" / "astronaut.jpg").resize((HEIGHT, HEIGHT))
    tray = Image.fromarray(coins()).resize((384 * HEIGHT // 303, HEIGHT), Image.Resampling.BICUBIC)
    found = sw.match({"coin": tray.crop((268, 149, 332, 213))}, tray, 0.6, scales=(0.7, 1.5))
    picture = Image.new("RGB", (HEIGHT + 8 + tray.width, HEIGHT), "white")
    picture.paste(sw.draw(portrait, sw.detect("face", portrait)))
    picture.paste(sw.draw(tray, found), (HEIGHT + 8, 0))
    picture.save(ROOT / "docs" / "picture.jpg", quality=85)
    print(found)


if __name__ == "__main__":
    main()
