"""Runs every Numba kernel before any request does.

Numba compiles a kernel at its first call with each array type, and caches it on disk.
"""

import contextlib
import io
import sys
from collections.abc import Iterator, Sequence

import llvmlite.binding
import numba
import numpy as np

from cli.server.jit_cache import compute_source_hash, get_cache_key_path
from cli.server.runtime_directory import create_runtime_directory
from service.collections.features import build_packed_source
from service.imaging.decoding import decode_image
from service.imaging.limits import Limits
from service.numeric.array_file import ArrayReader, ArrayWriter
from service.numeric.types import Array
from service.recognition.factory import build_method
from service.recognition.in_memory import build_gallery
from service.recognition.interface import Entry
from service.samples.augmentation import encode_image, render_scene, render_view
from service.samples.objects import (
    generate_background,
    generate_card,
    generate_logo,
    generate_part,
    generate_tile,
)
from service.serving.label_index import LabelIndex
from service.store.records import unpack_source
from ume_client.schemas.settings import CollectionSettings

NOTICE = "Compiling the kernels for this machine (a few minutes, once)"


def is_compiled() -> bool:
    return get_cache_key_path().exists() and get_cache_key_path().read_text() == _compute_cache_key()


def compile_all_kernels() -> None:
    print(NOTICE, file=sys.stderr, flush=True)
    cache_key = _compute_cache_key()
    load_common_kernels()
    _warm_up_recognition()
    _warm_up_large_indexes()
    _warm_up_studies()
    _warm_up_label_search()
    with contextlib.suppress(OSError):  # a read-only checkout: each start then checks the kernels itself
        get_cache_key_path().parent.mkdir(parents=True, exist_ok=True)
        get_cache_key_path().write_text(cache_key)


def load_common_kernels() -> None:
    example = generate_tile(0)
    query = render_view(example, np.random.default_rng(0), frame=(192, 192)).pixels
    _warm_up_method(CollectionSettings(), [encode_image(example)], [encode_image(query)])


def _compute_cache_key() -> str:
    """Return everything on which Numba's cache depends."""
    processor = llvmlite.binding.get_host_cpu_name(), llvmlite.binding.get_host_cpu_features().flatten()
    return repr((compute_source_hash(), __file__, sys.version, numba.__version__, processor))


def _warm_up_recognition() -> None:
    rng = np.random.default_rng(0)
    objects = [generate_card(0, "7"), generate_card(0, "1"), generate_logo(0), generate_part(0)]
    cluttered, _ = render_scene(objects, generate_background(0), rng)
    views = [
        render_view(each, rng, background=255, sigma=sigma, tilt=0.2).pixels
        for each in objects
        for sigma in (0, 0.3)
    ]
    examples = [
        *map(encode_image, objects),
        *_encode_file_variants(render_view(generate_card(1), rng).pixels),
        encode_image(generate_background(1)),
        *(encode_image(generate_card(0, mark)) for mark in "ABCDEFGH"),  # a family of near-duplicates
    ]
    queries = [
        *map(encode_image, views),
        *_encode_file_variants(render_view(generate_card(1), rng, sigma=0.1).pixels),
        *_encode_file_variants(cluttered),
    ]
    for settings in (CollectionSettings(), CollectionSettings(method="plain")):
        _warm_up_method(settings, examples, queries, detecting=True)


def _warm_up_large_indexes() -> None:
    from service.recognition.robust.global_features.descriptor import GLOBAL_DESCRIPTOR_DTYPE
    from service.recognition.robust.local_features import extractor
    from service.recognition.robust.local_matching.signature_index import SignatureIndex
    from service.recognition.robust.retrieval import quantised_index

    stored, signatures = (
        extractor.extract_example_features(generate_tile(0)[..., 1].copy(), None),
        SignatureIndex(),
    )
    for example in range(2):  # the second merges their segments
        signatures.add({example: extractor.get_stored_records(stored)})
    signatures.compute_scores(extractor.unpack_local_features(stored).descriptors, np.ones(2, bool))
    descriptors = np.ones(quantised_index.MIN_LARGE_ROW_COUNT, GLOBAL_DESCRIPTOR_DTYPE)
    index = quantised_index.QuantisedSubspaceIndex()
    index.put(
        np.arange(len(descriptors)),
        descriptors["basis"],
        descriptors["basis_weights"],
        descriptors["mean_chroma"],
        descriptors["has_colour"],
    )
    with create_runtime_directory("ume-") as directory, (directory.path / "index").open("w+b") as file:
        index.save(writer := ArrayWriter(file), "index")
        writer.finish()
        index.restore(ArrayReader(file), "index")
    index.find_nearest(descriptors[0], 1)


def _warm_up_studies() -> None:
    from service.recognition.embedded import descriptors
    from service.studies import cluster_metrics

    descriptors.compute_descriptors(
        decode_image(encode_image(generate_tile(0)), Limits()), descriptors.LENGTHS
    )
    cluster_metrics.compute_separation(np.eye(4), np.arange(4) // 2)


def _warm_up_label_search() -> None:
    LabelIndex([("label", "id")]).search("ab", "", 1)


def _encode_file_variants(pixels: Array) -> Iterator[bytes]:
    """Yield colour and grey, in bytes and in floats, and one with a mask."""
    for channels in (pixels, pixels[..., 1]):
        floats = io.BytesIO()
        np.save(floats, channels / 255)
        yield from (encode_image(channels), floats.getvalue())
    yield encode_image(np.dstack([pixels, np.where(pixels.max(axis=2) > 40, 255, 0).astype(np.uint8)]))


def _warm_up_method(
    settings: CollectionSettings, examples: Sequence[bytes], queries: Sequence[bytes], detecting: bool = False
) -> None:
    method, limits = build_method(settings), Limits()
    sources = {
        str(n): unpack_source(build_packed_source(decode_image(file, limits)))
        for n, file in enumerate(examples)
    }
    entries = [Entry(name, name, method.extract_features(source)) for name, source in sources.items()]
    gallery = build_gallery(method, entries, lambda name: sources[name].image)
    for file in queries:
        query = decode_image(file, limits, method.get_query_side(detecting=False))
        gallery.classify(query, 5)
        if detecting:
            gallery.detect(query)
    for entry in entries:
        gallery.review_example(entry)
    gallery.remove(list(sources))
