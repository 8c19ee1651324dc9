"""Galleries that are built in memory, without a store."""

from collections import defaultdict
from collections.abc import Sequence

from service.recognition.interface import Entry, FetchImage, Gallery, Method
from service.ume.subspaces import compute_extrinsic_mean


def build_gallery(method: Method, entries: Sequence[Entry], fetch: FetchImage) -> Gallery:
    """Return a gallery of `entries`, with the extrinsic mean of each class that has subspace bases.

    `fetch` returns an example's image by its id.
    """
    bases_by_class = defaultdict(list)
    for entry in entries:
        if (basis := method.get_basis(entry.features)) is not None:
            bases_by_class[entry.class_id].append(basis)
    gallery = method.create_gallery(fetch)
    gallery.add(entries)
    gallery.set_means({class_id: compute_extrinsic_mean(bases) for class_id, bases in bases_by_class.items()})
    return gallery
