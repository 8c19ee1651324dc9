"""Turns an evaluation's query into the arguments of an enrolment."""

import io
from typing import NamedTuple

import numpy as np

from service.errors import ConflictError, InvalidInputError
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.jobs.query_images import REDUCED_SIDE
from service.jobs.reports import find_query_result, get_evaluation_result
from service.store.collection_reader import Store
from service.uploads.upload import FULL_IMAGE, RegionOfInterest, Upload
from ume_client.schemas.jobs import QueryEnrolment

MIN_OUTLINE_SCORE = 0.1  # below it, a match's outline is too often misplaced to serve as the region


class EnrolmentArguments(NamedTuple):
    collection: str
    upload: Upload
    label: str
    region: RegionOfInterest


def prepare_query_enrolment(
    store: Store, job_id: str, query_id: str, request: QueryEnrolment
) -> EnrolmentArguments:
    job = store.jobs.get_evaluation(job_id)
    get_evaluation_result(job)
    record, file = store.jobs.get_query_store(job_id).read_query(query_id)
    if store.jobs.get_collection_uid(job_id) != store.get_collection(job.collection).uid:
        raise ConflictError(f"The collection {job.collection!r} was deleted and recreated after this job.")
    if request.label is None and len(record.labels) != 1:
        raise InvalidInputError(
            f"The query has {len(record.labels)} labels. Set `label` to the one to enrol."
        )
    label = record.labels[0] if request.label is None else request.label
    match, polygon = find_query_result(store, job, query_id).match, request.polygon
    if polygon is None and match and match.label == label and match.score >= MIN_OUTLINE_SCORE:
        polygon = match.outline  # keeps the photograph's background out of the example
    region = FULL_IMAGE
    if polygon:
        scale = np.divide(decode_image(file, Limits(), REDUCED_SIDE).size, (record.width, record.height))
        region = RegionOfInterest(polygon=(np.array(polygon) * scale).tolist())
    return EnrolmentArguments(job.collection, Upload(record.filename, io.BytesIO(file)), label, region)
