"""What one request costs."""

from collections.abc import Iterator

from benchmarks.accuracy.scenarios import SCENARIOS
from benchmarks.common.adapters import HttpRecogniser, build_zip
from benchmarks.common.baselines import SiftBaseline, compute_moments_by_bincount, decode_file
from benchmarks.speed.bench import Bench, get_query_files
from benchmarks.speed.measure import (
    Row,
    build_cost_row,
    build_speedup_row,
    decode_with_pillow,
    measure_medians,
    measure_seconds,
)
from service.ume.moments import compute_moments


def measure_moments(bench: Bench) -> Iterator[Row]:
    greys = [decode_file(file) for file in get_query_files(bench.noise)[:30]]
    references = [compute_moments_by_bincount(grey, 50) for grey in greys[:3]]
    service_seconds, baseline_seconds = measure_medians(
        (lambda grey: compute_moments(grey, 50), greys * 10), (lambda run: run(), references * 30)
    )
    yield build_speedup_row(
        "T(f), 400×400, M = 50", service_seconds, "three `np.bincount` calls", baseline_seconds, 10
    )


def measure_known_queries(bench: Bench) -> Iterator[Row]:
    files = get_query_files(bench.noise)
    service_seconds, decoding, sift = measure_medians(
        (bench.noise_service.classify, files * 3),
        (decode_with_pillow, files),
        (bench.noise_sift.classify, files[::3]),
    )
    work = "`classify`, 400×400 PNG, σ = 0.1"
    yield build_cost_row(work, service_seconds, "Pillow's decoding", decoding, 3)
    yield build_speedup_row(work, service_seconds, "SIFT + RANSAC", sift, 20)


def measure_unknown_queries(bench: Bench) -> Iterator[Row]:
    unknown_objects, no_search = (
        bench.noise.unknown_queries,
        bench.enrol_scenario(bench.noise, scene_search=False),
    )
    off, known_off, on, sift = measure_medians(
        (no_search.classify, unknown_objects),
        (no_search.classify, get_query_files(bench.noise)),
        (bench.noise_service.classify, unknown_objects),
        (bench.noise_sift.classify, unknown_objects[::3]),
    )
    yield build_cost_row("An unknown object, scene search off", off, "a known one", known_off, 1.5)
    yield build_cost_row("An unknown object, scene search on", on, "SIFT + RANSAC", sift, 0.5)


def measure_cluttered_queries(bench: Bench) -> Iterator[Row]:
    scenario, sift = SCENARIOS["clutter"](bench.create_dataset()), SiftBaseline()
    sift.enrol(scenario.examples)
    service_seconds, baseline_seconds = measure_medians(
        (bench.enrol_scenario(scenario).classify, get_query_files(scenario)),
        (sift.classify, get_query_files(scenario)),
    )
    yield build_cost_row("`classify` in clutter", service_seconds, "SIFT + RANSAC", baseline_seconds, 0.5)


def measure_large_photo(bench: Bench) -> Iterator[Row]:
    example, photo = bench.photo
    service = HttpRecogniser(bench.http)
    service.enrol([("photo", example), *bench.noise.examples[5::5]])
    service_seconds, decoding = measure_medians(
        (service.classify, [photo] * 30), (decode_with_pillow, [photo] * 30)
    )
    result = "recognised" if service.classify(photo).label == "photo" else "**not recognised**"
    work = f"`classify`, 12-megapixel JPEG of {len(photo) / 1e6:.1f} MB, {result}"
    yield build_cost_row(work, service_seconds, "Pillow's decoding", decoding, 1)


def measure_zip_enrolment(bench: Bench) -> Iterator[Row]:
    files, archive = [file for _, file in bench.small_views], build_zip(bench.small_views)
    for search in (False, True):
        service = HttpRecogniser(bench.http, scene_search=search)
        service.enrol([])
        enrolling = len(files) / measure_seconds(service.post, "examples", archive)
        service.classify(files[0])  # the gallery loads once
        classifying = len(files) / measure_seconds(service.classify_batch, files)
        yield Row(
            f"Enrolling {len(files):,} images from a zip, scene search {'on' if search else 'off'}",
            f"{enrolling:.0f} a second",
            f"batch classification: {classifying:.0f} a second",
            enrolling / classifying,
            minimum=None if search else 0.5,
        )
