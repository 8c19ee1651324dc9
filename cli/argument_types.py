"""Parsers of option values. Like `cli.parser`, this imports only the standard library."""

import json
import math
from argparse import ArgumentTypeError
from pathlib import Path
from typing import Any


def parse_fraction(text: str) -> float:
    try:
        if 0 <= (number := float(text)) <= 1:
            return number
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number from 0 to 1, got {text!r}")


def parse_filter_term(text: str) -> str:
    if ":" not in text:
        raise ArgumentTypeError(f"expected KEY:VALUE, got {text!r}")
    return text


def parse_json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            json.dumps(value, allow_nan=False)
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f'expected a JSON object such as {{"sku": "007"}}, got {text!r}')


def parse_setting(text: str) -> tuple[str, object]:
    """`name=value`, where the value is JSON or else a word such as `plain`."""
    name, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"expected NAME=VALUE, got {text!r}")
    try:
        return name.replace("-", "_"), json.loads(value, parse_constant=str)
    except ValueError:
        return name.replace("-", "_"), value


def parse_box(text: str) -> list[float]:
    if len(numbers := _parse_numbers(text)) != 4:
        raise ArgumentTypeError(f"expected x,y,width,height, got {text!r}")
    return numbers


def parse_polygon(text: str) -> list[tuple[float, float]]:
    if len(numbers := _parse_numbers(text)) < 6 or len(numbers) % 2:
        raise ArgumentTypeError(f"expected x,y of 3 or more corners, got {text!r}")
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def parse_non_negative_int(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected an integer >= 0, got {text!r}")
    return int(text)


def parse_positive_int(text: str) -> int:
    if (number := parse_non_negative_int(text)) == 0:
        raise ArgumentTypeError(f"expected an integer >= 1, got {text!r}")
    return number


def parse_list(text: str) -> list[str]:
    return text.replace(",", " ").lower().split()


def parse_report_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".html", ".csv", ".json"):
        raise ArgumentTypeError("the name must end in .html, .csv or .json")
    return Path(text)


def _parse_numbers(text: str) -> list[float]:
    try:
        numbers = [float(token) for token in text.replace(",", " ").split()]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
