"""The one image reader behind training, `check`, `predict` and `verify`. See docs/images.md."""

from fudws_core.images.classes import merge_classes
from fudws_core.images.decode import read_image
from fudws_core.images.layout import class_names, find_domains
from fudws_core.images.load import Images, load_images
from fudws_core.images.pixels import RESIZE
from fudws_core.images.problems import ImageProblems, Problem
from fudws_core.images.survey import Survey, describe, survey
from fudws_core.images.walk import image_files

__all__ = [
    "RESIZE",
    "ImageProblems",
    "Images",
    "Problem",
    "Survey",
    "class_names",
    "describe",
    "find_domains",
    "image_files",
    "load_images",
    "merge_classes",
    "read_image",
    "survey",
]
