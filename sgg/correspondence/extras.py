"""The libraries of the `correspondence` extra, each imported when it is called."""

from functools import partial

from sgg.core.optional import import_optional

_library = partial(import_optional, extra="correspondence")
opencv = partial(_library, "cv2", "training a correspondence model")
import_transformers = partial(_library, "transformers", "the DINOv2 encoder")
import_trimesh = partial(_library, "trimesh", "reading meshes")
