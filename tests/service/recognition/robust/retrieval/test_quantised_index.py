import numpy as np

from service.numeric.array_file import ArrayReader, ArrayWriter
from service.recognition.robust.global_features.descriptor import GLOBAL_DESCRIPTOR_DTYPE
from service.recognition.robust.retrieval.quantised_index import MIN_LARGE_ROW_COUNT, QuantisedSubspaceIndex
from service.ume.rank_moments import BASIS_LENGTH


def put_rows(index, rows, descriptors):
    index.put(
        np.array(rows),
        *(descriptors[name] for name in ("basis", "basis_weights", "mean_chroma", "has_colour", "spectra")),
    )


def test_a_sketched_index_finds_the_nearest_rows_through_changes_and_filters(rng, tmp_path):
    descriptors = np.zeros(MIN_LARGE_ROW_COUNT, GLOBAL_DESCRIPTOR_DTYPE)
    directions = (
        rng.normal(size=(len(descriptors), BASIS_LENGTH, 3)) / np.arange(3, BASIS_LENGTH + 3)[:, None]
    )
    descriptors["basis"], descriptors["basis_weights"] = np.linalg.qr(directions)[0].transpose(0, 2, 1), 1
    descriptors["mean_chroma"], descriptors["has_colour"] = rng.normal(0, 0.1, (len(descriptors), 2)), True
    descriptors["spectra"] = rng.normal(0, 20, descriptors["spectra"].shape)
    exact, sketched = QuantisedSubspaceIndex(), QuantisedSubspaceIndex()
    put_rows(exact, range(len(descriptors)), descriptors)
    with (tmp_path / "index").open("w+b") as file:
        exact.save(writer := ArrayWriter(file), "index")
        writer.finish()
        sketched.restore(ArrayReader(file), "index")
    for index in (exact, sketched):
        index.remove(0)
        put_rows(index, [100, len(descriptors)], descriptors[1:3])
    for allowed in (None, np.arange(len(descriptors) + 1) % 50 == 0):
        for descriptor in descriptors[:10]:
            assert sketched.find_nearest(descriptor, 2, allowed) == exact.find_nearest(descriptor, 2, allowed)
