"""OpenCV's detectors with OpenCV's arguments and results, so that a script changes one import.

Images are BGR, as in OpenCV. Objects may be shared between threads.
"""

from slidewin.core.errors import SlidewinError as error
from slidewin.opencv import data
from slidewin.opencv.cascade import CascadeClassifier
from slidewin.opencv.grouping import groupRectangles
from slidewin.opencv.hog import HOGDescriptor
from slidewin.opencv.people import HOGDescriptor_getDefaultPeopleDetector, people_detector

# Accepted and ignored, as in OpenCV 4.
CASCADE_DO_CANNY_PRUNING = 1
CASCADE_SCALE_IMAGE = 2
CASCADE_FIND_BIGGEST_OBJECT = 4
CASCADE_DO_ROUGH_SEARCH = 8

__all__ = [
    "CASCADE_DO_CANNY_PRUNING",
    "CASCADE_DO_ROUGH_SEARCH",
    "CASCADE_FIND_BIGGEST_OBJECT",
    "CASCADE_SCALE_IMAGE",
    "CascadeClassifier",
    "HOGDescriptor",
    "HOGDescriptor_getDefaultPeopleDetector",
    "data",
    "error",
    "groupRectangles",
    "people_detector",
]
