"""Splitting images into request batches."""

from collections.abc import Callable, Iterable, Iterator

MAX_IMAGES = 32
MAX_BYTES = 16 << 20


def split_into_batches[Item](items: Iterable[Item], get_size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Yield batches within `MAX_IMAGES` and `MAX_BYTES`. A larger item forms its own batch."""
    batch: list[Item] = []
    total = 0
    for item in items:
        size = get_size(item)
        if batch and (len(batch) == MAX_IMAGES or total + size > MAX_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
