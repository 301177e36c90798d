"""Scoring a network on a set of photos: the figures, the pictures and the test report."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from sgg.core.files import atomic_file, write_json
from sgg.core.tables import Table
from sgg.correspondence.data.photo_sets import ScoringSet
from sgg.correspondence.data.quartets import Quartets
from sgg.correspondence.flow_metrics import keypoint_scores, rendered_scores
from sgg.correspondence.modeling.flow_network import FlowNetwork
from sgg.correspondence.transfer.annotations import Points, picture_of
from sgg.correspondence.transfer.photo_pairs import Transfer
from sgg.correspondence.transfer.warp import MIN_MATCHABILITY
from sgg.engine.run_folder import PICTURE_FOLDER
from sgg.evaluation.runs import METRICS_FILE

logger = logging.getLogger(__name__)


@dataclass
class Scorer:
    """Scores `network` by carrying the keypoints of `truth` between its photos."""

    network: FlowNetwork
    truth: ScoringSet

    def scores(self) -> dict[str, float]:
        transfer = Transfer(self.network)
        encoded = [transfer.encode(photo) for photo in self.truth.photos]
        return keypoint_scores(
            self.truth.keypoints, lambda i, j: transfer.warp(encoded[i], encoded[j])
        )

    def picture(self, index: int) -> Image.Image:
        """A photo's keypoints carried to the next photo."""
        transfer, photos = Transfer(self.network), self.truth.photos
        source, target = photos[index], photos[(index + 1) % len(photos)]
        first, second = transfer.encode(source), transfer.encode(target)
        forward, backward = transfer.warp(first, second), transfer.warp(second, first)
        given = Points(self.truth.keypoints[index])
        carried = given.carry(forward, backward, MIN_MATCHABILITY)
        return picture_of(source, given.draw(source), carried.draw(target), backward)

    def test(self, folder: Path, quartets: Quartets, pairs: int, visualize: bool) -> None:
        rendered = rendered_scores(Transfer(self.network), quartets, pairs)
        keypoints = self.scores()
        report = {
            "keypoints": {"images": len(self.truth.photos), "metrics": keypoints},
            "rendered": {"pairs": pairs, "metrics": rendered},
        }
        write_json(folder / METRICS_FILE, report)
        for heading, scores in ("Keypoints", keypoints), ("Rendered pairs", rendered):
            rows = [[name, f"{score:.1f}"] for name, score in scores.items()]
            logger.info("\n%s", Table([[heading, "%"], *rows]).text())
        for index in range(len(self.truth.photos) if visualize else 0):
            with atomic_file(folder / PICTURE_FOLDER / f"{index + 1:03d}.warp.jpg") as file:
                self.picture(index).save(file, "JPEG", quality=90)
        logger.info("\nThe report is %s", folder / METRICS_FILE)


def quartet_picture(quartets: Quartets) -> np.ndarray:
    """A few quartets, one a row, to see at a glance whether retrieval worked."""
    rows = [quartets((photo, photo)).pictures for photo in range(min(len(quartets.photos), 8))]
    return np.vstack([np.hstack(list(row.values())) for row in rows])
