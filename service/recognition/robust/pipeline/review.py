"""Checks at enrolment: whether an example can be recognised, and told from the other classes."""

import math

import cv2
import numpy as np

from service.numeric.geometry import compute_area, transform_points
from service.recognition.robust.global_features.records import get_outline
from service.recognition.robust.pipeline.disambiguation import decide_location, group_by_location
from service.recognition.robust.pipeline.near_duplicates import verify_near_duplicates
from service.recognition.robust.pipeline.verifier import Catalogue, Verifier
from service.recognition.robust.registration.pose import PoseHypothesis
from service.recognition.robust.registration.thumbnail import decode_thumbnail
from service.recognition.robust.retrieval.example_index import ExampleEntry

MIN_OBJECT_SIDE = 32  # pixels of the upload
MIN_CONTRAST = 3.0  # grey levels of standard deviation, at the scale that recognition uses
CONTRAST_SCALE = 0.25
SHORTLIST_LENGTH = 12
MIN_CONFUSABLE_CORRELATION = 0.93
MIN_CONFUSION_PROBABILITY = 0.2


def find_example_defect(catalogue: Catalogue, example: ExampleEntry) -> str | None:
    """Return why the example is unlikely to be recognised, as a sentence for the user."""
    record = catalogue.index.records[example.rows[0]]
    side = math.sqrt(compute_area(transform_points(record["to_upload"], get_outline(record))))
    if side < MIN_OBJECT_SIDE:
        return f"its object is only about {side:.0f} pixels across. Enrol a closer or larger image."
    coarse = cv2.resize(
        decode_thumbnail(example.thumbnail, record)[0],
        None,
        fx=CONTRAST_SCALE,
        fy=CONTRAST_SCALE,
        interpolation=cv2.INTER_AREA,
    )
    if coarse.std() < MIN_CONTRAST:
        return "it has little contrast, or only very fine detail. Enrol a brighter or closer image."
    return None


def find_confusable_classes(catalogue: Catalogue, example: ExampleEntry) -> list[str]:
    """Return the other classes that keep a real probability when the example itself is the query."""
    index, row = catalogue.index, example.rows[0]
    has_similar = any(
        each.correlation > MIN_CONFUSABLE_CORRELATION and index.get_class(each.row) is not example.class_entry
        for each in index.shortlist(index.records["descriptor"][row], SHORTLIST_LENGTH)
    )
    if not has_similar or (pyramid := catalogue.templates.load_pyramid(example.id)) is None:
        return []
    verifier = Verifier(catalogue, pyramid)
    if (result := verifier.verify(PoseHypothesis(row, np.eye(3)))) is None:
        return []
    location = decide_location(
        verifier, group_by_location([result, *verify_near_duplicates(verifier, result)])[0]
    )
    threshold = MIN_CONFUSION_PROBABILITY * sum(location.probabilities) / max(len(location.candidates) - 1, 1)
    classes = (
        index.get_class(each.row)
        for each, score in zip(location.candidates, location.probabilities, strict=True)
        if score > threshold
    )
    return [each.id for each in classes if each is not example.class_entry]
