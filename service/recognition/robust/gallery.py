"""The robust method's gallery: it holds a collection's indexes, and runs the cascade on them."""

from collections.abc import Mapping, Sequence

from service.imaging.image import DecodedImage
from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.types import Floats
from service.recognition.interface import (
    DEFAULT_OPTIONS,
    ClassificationResult,
    DetectionResult,
    Entry,
    ExampleReview,
    FetchFeatures,
    FetchImage,
    QueryOptions,
)
from service.recognition.robust.global_features.records import MIN_IMAGE_SIDE
from service.recognition.robust.pipeline.cascade import Cascade, CascadeResult
from service.recognition.robust.pipeline.decision import Decision
from service.recognition.robust.pipeline.review import find_confusable_classes, find_example_defect
from service.recognition.robust.pipeline.verifier import Catalogue, Verifier
from service.recognition.robust.pyramid import ImagePyramid
from service.recognition.robust.registration.template_store import TemplateStore
from service.recognition.robust.retrieval.example_index import ExampleIndex
from service.recognition.robust.retrieval.families import FamilyIndex
from service.recognition.robust.verification.model import load_model
from ume_client.schemas.settings import CollectionSettings


class RobustGallery:
    def __init__(self, settings: CollectionSettings, fetch_image: FetchImage) -> None:
        self._settings = settings
        self._index = ExampleIndex(has_local_features=settings.scene_search)
        self.catalogue = Catalogue(
            self._index, TemplateStore(fetch_image), FamilyIndex(self._index), load_model()
        )

    def connect(self, fetch_features: FetchFeatures, snapshot: ArrayReader | None) -> None:
        self._index.connect(fetch_features, snapshot)

    def save(self, writer: ArrayWriter) -> None:
        self._index.save(writer)

    def estimate_bytes(self) -> int:
        return self._index.estimate_bytes()

    def add(self, entries: Sequence[Entry]) -> None:
        self.remove([entry.example_id for entry in entries if entry.example_id in self._index.examples])
        self._index.add(entries)

    def remove(self, example_ids: Sequence[str]) -> None:
        self._index.remove(example_ids)
        self.catalogue.families.record_removals(len(example_ids))
        for example_id in example_ids:
            self.catalogue.templates.evict(example_id)

    def set_means(self, means: Mapping[str, Floats | None]) -> None:
        self._index.set_means(means)

    def search(
        self, query: DecodedImage, options: QueryOptions = DEFAULT_OPTIONS, *, is_detecting: bool = False
    ) -> Decision:
        verifier = Verifier(self.catalogue, ImagePyramid.from_image(query))
        allowed = None if options.class_ids is None else self._index.build_filter(options.class_ids)
        result = CascadeResult([], [])
        if self._index.examples and min(verifier.pyramid.height, verifier.pyramid.width) >= MIN_IMAGE_SIDE:
            allow_mirror = self._settings.allow_mirror
            result = Cascade(verifier, allowed, is_detecting=is_detecting, allow_mirror=allow_mirror).run()
        return Decision(verifier, result, self._settings, options, allowed)

    def classify(
        self, query: DecodedImage, limit: int, options: QueryOptions = DEFAULT_OPTIONS
    ) -> ClassificationResult:
        return self.search(query, options).build_classification(limit)

    def detect(self, query: DecodedImage, options: QueryOptions = DEFAULT_OPTIONS) -> DetectionResult:
        return self.search(query, options, is_detecting=True).build_detection()

    def prepare(self, example_id: str) -> None:
        if (example := self._index.examples.get(example_id)) and TemplateStore.has_free_capacity():
            self.catalogue.load_templates(example.rows[0])

    def review_example(self, entry: Entry) -> ExampleReview:
        if (example := self._index.examples.get(entry.example_id)) is None:
            return ExampleReview()
        return ExampleReview(
            find_confusable_classes(self.catalogue, example), find_example_defect(self.catalogue, example)
        )
