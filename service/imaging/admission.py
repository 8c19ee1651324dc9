"""Admits one decode from its header: checks the limits, and reserves its estimated peak memory."""

from typing import NamedTuple

from service.errors import TooLargeError
from service.imaging.limits import Limits
from service.imaging.memory_budget import Reservation, current_reservation
from service.imaging.resize import compute_downscale_factor

MAX_UNRESERVED_BYTES = 32 << 20  # smaller decodes never wait behind a large one

_MASK_BYTES_PER_PIXEL = 2  # the mask and its complement
_FLOAT_BYTES = 4


class SampleLayout(NamedTuple):
    """The array that a decoder will return."""

    width: int
    height: int
    channel_count: int
    sample_bytes: int
    scratch_bytes_per_pixel: float = 0  # the decoder's own buffers


class Admission:
    def __init__(self, limits: Limits, side: int | None) -> None:
        self.limits, self.side = limits, side
        self._reservation: Reservation | None = None

    def estimate_peak_bytes(self, layout: SampleLayout) -> int:
        """The samples, plus the larger of the decoder's buffers and the copies made after decoding."""
        retained_fraction = compute_downscale_factor(layout.width, layout.height, self.side) ** -2
        copy_bytes = retained_fraction if layout.sample_bytes == 1 else 2 * _FLOAT_BYTES * retained_fraction
        postprocessing_bytes = _MASK_BYTES_PER_PIXEL + layout.channel_count * copy_bytes
        extra_bytes = max(layout.scratch_bytes_per_pixel, postprocessing_bytes)
        return int(layout.width * layout.height * (layout.channel_count * layout.sample_bytes + extra_bytes))

    def fits(self, layout: SampleLayout) -> bool:
        return self.estimate_peak_bytes(layout) <= self.limits.max_decoding_bytes

    def admit(self, layout: SampleLayout) -> None:
        """Raise `TooLargeError` above a limit. Otherwise block until the request's budget has the memory."""
        self.limits.check_pixels(layout.width, layout.height)
        peak_bytes = self.estimate_peak_bytes(layout)
        if peak_bytes > self.limits.max_decoding_bytes:
            raise TooLargeError(
                f"Decoding the image needs more memory than the limit of {self.limits.max_decoding_bytes:,} "
                "bytes. Send a smaller copy, or a baseline JPEG."
            )
        if peak_bytes > MAX_UNRESERVED_BYTES and (reservation := current_reservation.get()):
            reservation.replace(peak_bytes)
            self._reservation = reservation

    def retain(self, byte_count: int) -> None:
        """Release all but `byte_count` bytes, which stay reserved for the decoded image."""
        if self._reservation:
            self._reservation.shrink(byte_count)
