"""What `features` times: each feature as an HTTP request, a client call and a command."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched, count
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from benchmarks.common.adapters import HttpRecogniser, build_zip
from benchmarks.speed.bench import Bench, get_query_files
from ume_client import Client, Upload
from ume_client.schemas.jobs import JobKind

Action = Callable[[], object]
Examples = list[tuple[str, bytes]]

_SMALL_SET_SIZE, _SMALL_SET_STEP, _LARGE_SET_STEP = 80, 9, 4  # steps are through `Bench.small_views`
_POLL_SECONDS = 0.02
_BATCH_SIZE = 240
_METADATA, _METADATA_JSON, _FILTER = {"set": "alpha"}, '{"set": "alpha"}', "set:alpha"
_SEARCH_TEXT = "obj"


class Feature(NamedTuple):
    """Its actions must be repeatable."""

    name: str
    images: list[bytes]  # decoding these, and one empty request, are its floor
    http: Action
    client: Action
    command: Callable[[], list[str]] | None = None  # the arguments of `ume`


class _EnrolledSet(NamedTuple):
    service: HttpRecogniser
    examples: Examples
    directory: str  # of the same files

    @property
    def files(self) -> list[bytes]:
        return [file for _, file in self.examples]

    @property
    def title(self) -> str:
        return f"{len(self.examples):,} images"


class FeatureWorkloads:
    def __init__(self, bench: Bench, ume: Client) -> None:
        self._bench, self._ume, self._numbers = bench, ume, count()

    def generate_features(self) -> Iterator[Feature]:
        """Time each feature before taking the next: later ones change the collections."""
        bench = self._bench
        yield Feature(
            "Service information",
            [],
            partial(self._send, "GET", "/v1/info"),
            self._ume.info,
            ["collections"].copy,
        )
        yield from self._generate_image_features(
            "400×400 PNG", bench.noise.examples[0][1], get_query_files(bench.noise)[0]
        )
        yield from self._generate_image_features("12-megapixel JPEG", *bench.photo)
        small_examples = bench.small_views[::_SMALL_SET_STEP][:_SMALL_SET_SIZE]
        for examples in (small_examples, bench.small_views[::_LARGE_SET_STEP]):
            enrolled = _EnrolledSet(HttpRecogniser(bench.http), examples, self._save_examples(examples))
            enrolled.service.enrol(examples)
            yield from self._generate_batch_features(enrolled)
            yield from self._generate_transfer_features(enrolled)
            if examples is small_examples:  # `labels` and `benchmarks.papers` time these on large inputs
                yield from self._generate_class_features(enrolled)
                yield from self._generate_study_features(enrolled)
            yield from self._generate_refit_features(enrolled)

    def _generate_image_features(self, size: str, example: bytes, file: bytes) -> Iterator[Feature]:
        service, ume = HttpRecogniser(self._bench.http), self._ume
        service.enrol([("object", example), *self._bench.noise.examples[5::5]])
        name, path = service.name, f"{self._save_examples([('query', file)])}/query/0.png"
        remote = ume.collection(name)
        remote.set_metadata(next(remote.classes("object")).id, _METADATA)
        queries: list[tuple[str, str, Action, list[str]]] = [
            ("Classify", "classify", partial(remote.classify, file), ["classify"]),
            (
                "Classify with `crop`",
                "classify?crop=true",
                partial(remote.classify, file, crop=True),
                ["classify", "--crop", self._generate_path()],
            ),
            (
                "Classify with `filter`",
                f"classify?filter={_FILTER}",
                partial(remote.classify, file, filter=_FILTER),
                ["classify", "--filter", _FILTER],
            ),
            ("Detect", "detect", partial(remote.detect, file), ["detect"]),
            (
                "Annotate",
                "classify?annotate=true",
                partial(remote.annotate, file),
                ["classify", "--annotate", self._generate_path()],
            ),
        ]
        for title, route, call_client, arguments in queries:
            send_request = partial(self._send, "POST", f"{service.path}/{route}", content=file)
            yield Feature(
                f"{title}, {size}", [file], send_request, call_client, [*arguments, name, path].copy
            )
        yield Feature(
            f"Verify, {size}",
            [example, file],
            partial(self._send, "POST", "/v1/verify", files={"a": example, "b": file}),
            partial(ume.verify, example, file),
        )
        yield Feature(
            f"Subspace, {size}",
            [file],
            partial(self._send, "POST", "/v1/subspaces", content=file),
            partial(ume.subspace, file),
        )
        yield Feature(
            f"Enrol, {size}",
            [file],
            lambda: service.post(f"examples?label={self._generate_name()}", file),
            lambda: remote.enrol(file, label=self._generate_name()),
            lambda: ["enrol", name, path, "--label", self._generate_name()],
        )

    def _generate_batch_features(self, enrolled: _EnrolledSet) -> Iterator[Feature]:
        (service, examples, directory), files = enrolled, enrolled.files
        remote, archive = self._ume.collection(service.name), build_zip(examples)
        yield Feature(
            f"Enrol {enrolled.title}",
            files,
            lambda: HttpRecogniser(service.http).enrol(examples),
            lambda: self._ume.create_collection(self._generate_name()).enrol(Upload("set.zip", archive)),
            lambda: ["enrol", self._generate_name(), directory],
        )
        for route, send_images in (("classify", remote.classify_many), ("detect", remote.detect_many)):
            yield Feature(
                f"{route.title()} {enrolled.title}",
                files,
                partial(self._send_batches, f"{service.path}/{route}/batch", files),
                partial(send_images, files),
                [route, service.name, directory].copy,
            )

    def _generate_transfer_features(self, enrolled: _EnrolledSet) -> Iterator[Feature]:
        service, archive = enrolled.service, Path(self._generate_path())
        remote = self._ume.collection(service.name)
        remote.export_to(archive)
        content = archive.read_bytes()
        yield Feature(
            f"Export {enrolled.title}",
            enrolled.files,
            partial(self._send, "GET", f"{service.path}/export"),
            lambda: remote.export_to(self._generate_path()),
            lambda: ["export", service.name, self._generate_path()],
        )
        yield Feature(
            f"Import {enrolled.title}",
            enrolled.files,
            lambda: self._send("POST", f"/v1/collections/{self._generate_name()}/import", content=content),
            lambda: self._ume.collection(self._generate_name()).import_from(archive),
            lambda: ["import", self._generate_name(), str(archive)],
        )

    def _generate_class_features(self, enrolled: _EnrolledSet) -> Iterator[Feature]:
        name, path = enrolled.service.name, f"{enrolled.service.path}/classes"
        remote = self._ume.collection(name)
        summary = next(remote.classes())
        yield Feature(
            "Set a class's metadata",
            [],
            partial(self._send, "PATCH", f"{path}/{summary.id}", json={"metadata": _METADATA}),
            partial(remote.set_metadata, summary.id, _METADATA),
            ["metadata", name, summary.label, _METADATA_JSON].copy,
        )

        def build_listing(verb: str, **criteria: str) -> Feature:
            return Feature(
                f"{verb} the classes of {enrolled.title}",
                [],
                partial(self._send, "GET", path, params=criteria),
                lambda: list(remote.classes(**criteria)),
                ["classes", name, *(f"--{option}={value}" for option, value in criteria.items())].copy,
            )

        yield build_listing("List")
        yield build_listing("Search", search=_SEARCH_TEXT)
        yield build_listing("Filter", filter=_FILTER)

    def _generate_study_features(self, enrolled: _EnrolledSet) -> Iterator[Feature]:
        name, jobs = enrolled.service.name, self._ume.jobs
        queries = [(file, label) for label, file in enrolled.examples]
        yield Feature(
            f"Evaluate {enrolled.title}",
            enrolled.files,
            partial(self._run_evaluation, name, build_zip(enrolled.examples)),
            lambda: jobs.wait(jobs.evaluate(name, queries).id),
            ["evaluate", name, enrolled.directory].copy,
        )
        comparison = self._build_job_feature(f"Compare methods on {enrolled.title}", enrolled, "comparison")
        yield comparison._replace(command=["compare", name].copy)
        title = f"One run of the robustness study on {enrolled.title}"
        robustness = self._build_job_feature(title, enrolled, "robustness", runs=1)
        yield robustness._replace(command=["robustness", name, "--runs", "1"].copy)

    def _generate_refit_features(self, enrolled: _EnrolledSet) -> Iterator[Feature]:
        for method in ("plain", "robust"):
            title = f"Refit {enrolled.title} to `{method}`"
            yield self._build_job_feature(title, enrolled, "refit", settings={"method": method})

    def _build_job_feature(
        self, title: str, enrolled: _EnrolledSet, kind: JobKind, **parameters: object
    ) -> Feature:
        name, jobs = enrolled.service.name, self._ume.jobs
        return Feature(
            title,
            enrolled.files,
            lambda: self._wait_for_job(self._submit_job(kind, name, **parameters)),
            lambda: jobs.wait(jobs.start(kind, name, **parameters).id),
        )

    def _run_evaluation(self, name: str, archive: bytes) -> None:
        path = self._submit_job("evaluation", name)
        self._send("POST", f"{path}/queries", content=archive)
        self._send("POST", f"{path}/start")
        self._wait_for_job(path)

    def _submit_job(self, kind: JobKind, name: str, **parameters: object) -> str:
        """Return the job's path."""
        job = self._send("POST", "/v1/jobs", json={"kind": kind, "collection": name, **parameters}).json()
        return f"/v1/jobs/{job['id']}"

    def _wait_for_job(self, path: str) -> None:
        while (job := self._send("GET", path).json())["status"] in ("queued", "running"):
            time.sleep(_POLL_SECONDS)
        if job["status"] != "succeeded":
            raise RuntimeError(f"The job ended as {job['status']}: {job['error']}")

    def _send_batches(self, path: str, files: list[bytes]) -> None:
        for batch in batched(files, _BATCH_SIZE, strict=False):
            self._send("POST", path, files=[("images", file) for file in batch])

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        return self._bench.http.request(method, path, **request).raise_for_status()

    def _generate_name(self) -> str:
        return f"fresh-{next(self._numbers)}"

    def _generate_path(self) -> str:
        return str(self._bench.directory / self._generate_name())

    def _save_examples(self, examples: Examples) -> str:
        directory = Path(self._generate_path())
        for number, (label, file) in enumerate(examples):
            (directory / label).mkdir(parents=True, exist_ok=True)
            (directory / label / f"{number}.png").write_bytes(file)
        return str(directory)
