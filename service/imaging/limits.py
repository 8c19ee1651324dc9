"""Upload size limits."""

from dataclasses import dataclass

from service.errors import TooLargeError


@dataclass(frozen=True)
class Limits:
    max_image_bytes: int = 128 * 2**20
    max_pixels: int = 250_000_000
    max_zip_entries: int = 100_000
    max_unpacked_bytes: int = 4 * 2**30
    max_decoding_bytes: int = 2**30

    def check_bytes(self, count: int) -> None:
        if count > self.max_image_bytes:
            raise TooLargeError(
                f"The image has {count:,} bytes and the limit is {self.max_image_bytes:,}. "
                "Send a smaller or more compressed copy."
            )

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.max_pixels:
            raise self.build_pixel_limit_error()

    def build_pixel_limit_error(self) -> TooLargeError:
        return TooLargeError(
            f"The image has more pixels than the limit of {self.max_pixels:,}. Send a smaller copy."
        )
