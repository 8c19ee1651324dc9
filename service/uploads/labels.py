"""Labels and file names, which are users' free text."""

import re
import unicodedata

from service.errors import InvalidInputError

MAX_FILENAME_LENGTH = 1024

_MAX_DECOMPOSED_LENGTH = 4  # code points of one composed character
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_UNDECODED = re.compile(r"[\ud800-\udfff\ufffd]")
_OUTER_WHITESPACE = re.compile(r"^[\s\ufeff\u200b]+|[\s\ufeff\u200b]+$")


def normalise_label(text: str, max_length: int) -> str:
    """Validate a label, and return it in NFC, trimmed, with no-break spaces replaced by spaces."""
    label = text
    # Composing a long run of accents takes quadratic time.
    if len(text) <= _MAX_DECOMPOSED_LENGTH * max_length:
        label = unicodedata.normalize("NFC", _OUTER_WHITESPACE.sub("", text)).replace("\xa0", " ")
    if not label:
        raise InvalidInputError("The label is empty. Give it at least one character.")
    if len(label) > max_length:
        raise InvalidInputError(f"The label has {len(label):,} characters and the limit is {max_length:,}.")
    if _UNDECODED.search(label):
        raise InvalidInputError("The label is not valid UTF-8. Send it in that encoding.")
    if _CONTROL.search(label):
        raise InvalidInputError(
            "The label holds a control character, such as a line break or a tab. Remove it."
        )
    return label


def normalise_filename(name: str | None) -> str | None:
    return unicodedata.normalize("NFC", _CONTROL.sub(" ", name[-MAX_FILENAME_LENGTH:])) if name else None
