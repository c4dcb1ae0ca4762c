"""Limits on the size of input. `docs/reference.md` lists them for users."""

MAX_IMAGE_PIXELS = 500_000_000
"""Pixels in an image that is decoded whole."""

MAX_RASTER_PIXELS = 200_000_000_000
"""Pixels in a raster, which is read in parts."""

MAX_BLOCK_BYTES = 512 * 2**20
"""Size of one decoded tile or strip of a raster."""

MAX_REPORT_IMAGES, MAX_REPORT_BOXES = 10_000, 250_000
"""Images and detections on one page. Browsers give up at about half a gigabyte."""

MAX_BANDS = 32
"""Bands in an image."""

MAX_LEVEL_PIXELS = 4_000_000_000
"""Pixels in the largest level of a pyramid, after enlarging and padding."""

MAX_RASTER_ZOOM = 5
"""An image may be enlarged this much even if that passes `MAX_LEVEL_PIXELS`."""

MAX_LEVELS = 10_000
"""Levels in one pyramid."""

MAX_WINDOW_SIDE = 4096
"""Width or height of any window, and the largest stride or padding."""

MAX_POSES = 200_000
"""Scales times angles in one scan for a template."""

MAX_DESCRIPTOR = 2**22
"""Values in one HOG descriptor. OpenCV's people detector has 3,780."""

MAX_MODEL_BYTES = 2**30
"""Size of the arrays in a saved model."""

MAX_TREES = 100_000
"""Trees in a trained cascade. Training makes up to a few thousand."""

MAX_TILE_SIDE = 8192
"""Width or height of a tile or of a network's input."""

MAX_TILES = 1_000_000
"""Tiles in one pass."""

MAX_CASCADE_BYTES = 32 * 2**20
"""Size of a cascade's XML. The largest stock file has 2.7 MB."""

MAX_CASCADE_SIDE = 512
"""Width or height of a cascade's window. The largest stock window has 80."""

MAX_CASCADE_STAGES = 1000
"""Stages in a cascade. The longest stock file has 47."""

MAX_CASCADE_AREA = 250_000_000
"""Pixels under all the rectangles of all of a cascade's nodes. The most in a stock file is under a million."""

MAX_SMALL_TEXT_BYTES = 4 * 2**20
"""Size of a file of class names or of settings."""

MAX_REGION_BYTES = 16 * 2**20
"""Size of a JSON file of polygons."""

MAX_LABEL_BYTES = 2**30
"""Size of a JSON or CSV file of labels or results. COCO's largest has 470 MB."""

MAX_LABEL_XML_BYTES = 128 * 2**20
"""Size of an XML file of labels."""

MAX_LABEL_TEXT_BYTES = 64 * 2**20
"""Size of a YOLO label file, a `data.yaml` or a list of images."""


def level_limit(size: tuple[int, int]) -> int:
    """The most pixels that an image of this size may be enlarged to."""
    return max(MAX_LEVEL_PIXELS, size[0] * size[1] * MAX_RASTER_ZOOM**2)
