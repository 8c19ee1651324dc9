"""The plots, as PNG files. They hold no label and no pixel of an example, so they may outlive both."""

import io
import math
from collections.abc import Sequence
from typing import get_args

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from service.studies.query_scores import compute_rate
from ume_client.schemas.jobs import Cell, EmbeddingName, EvaluationResult, NoisePoint

_DPI = 140
_COLUMNS = 3
_CLASSIFIERS = {
    "mean": ("plain, class mean", "#d1495b"),
    "nearest": ("plain, nearest neighbour", "#2a6fbb"),
    "robust": ("robust (the default)", "#2b8a5e"),
}


def plot_dimension_curves(cells: Sequence[Cell]) -> bytes:
    """Validation accuracy against k: a panel for each descriptor and a line for each embedding."""
    descriptors = list(dict.fromkeys(cell.descriptor for cell in cells))
    figure, panels = _create_panels([name.upper() for name in descriptors], "k", "validation accuracy")
    ticks = sorted({point.dimensions for cell in cells if cell.embedding != "none" for point in cell.curve})
    for cell in cells:
        axes = panels[descriptors.index(cell.descriptor)]
        if cell.embedding == "none":
            axes.axhline(cell.accuracy, color="#555", linestyle="--", linewidth=1, label="no embedding")
        else:
            colour = colormaps["tab10"](get_args(EmbeddingName).index(cell.embedding))
            curve = np.array([(point.dimensions, point.accuracy) for point in cell.curve])
            axes.semilogx(*curve.T, ".-", color=colour, linewidth=1.2, label=cell.embedding.upper())
    tick_values = [
        k for k, following in zip(ticks, [*ticks[1:], math.inf], strict=False) if following > 1.25 * k
    ]
    for axes in panels:
        axes.set_xticks(tick_values, map(str, tick_values))
        axes.minorticks_off()
    return _encode_with_legend(figure)


def plot_noise_curves(points: Sequence[NoisePoint], levels: int) -> bytes:
    """Accuracy against σ at one M, with a band of one standard deviation over the runs."""
    figure, (axes,) = _create_panels([f"M = {levels}"], "noise σ", "accuracy", size=(7, 3.6))
    for classifier, (name, colour) in _CLASSIFIERS.items():
        series = (item for item in points if item.classifier == classifier and item.levels in (levels, None))
        sigmas, accuracy, spread = np.array(
            [(item.sigma, item.accuracy, item.accuracy_spread) for item in series]
        ).T
        axes.plot(sigmas, accuracy, "o-", color=colour, label=name)
        axes.fill_between(
            sigmas, accuracy - spread, np.minimum(accuracy + spread, 1), color=colour, alpha=0.15, linewidth=0
        )
    axes.set_ylim(0, 1.03)
    return _encode_with_legend(figure)


def plot_level_curves(points: Sequence[NoisePoint]) -> bytes:
    """The first paper's figure 3: accuracy against M, with a panel for each σ."""
    sigmas = sorted({point.sigma for point in points})
    figure, panels = _create_panels([f"σ = {sigma:g}" for sigma in sigmas], "M", "accuracy")
    for sigma, axes in zip(sigmas, panels, strict=True):
        for classifier, (name, colour) in _CLASSIFIERS.items():
            series = [item for item in points if (item.classifier, item.sigma) == (classifier, sigma)]
            if classifier == "robust":
                axes.axhline(series[0].accuracy, color=colour, linestyle="--", label=name)
            else:
                curve = np.array([(item.levels, item.accuracy) for item in series])
                axes.plot(*curve.T, ".-", color=colour, label=name)
        axes.set_ylim(0, 1.03)
    return _encode_with_legend(figure)


def plot_threshold_curves(result: EvaluationResult) -> bytes:
    """Rates against `min_score`. Errors have their own panel, as they are usually far rarer."""
    figure, (accepted_axes, error_axes) = _create_panels(
        ["Correct labels", "Errors"], "min_score", "rate", size=(5, 3.4), share_y=False
    )
    thresholds = [point.min_score for point in result.curve]
    for axes, field, rate, name, colour in (
        (accepted_axes, "accepted", result.accepted, "accepted", "#2b8a5e"),
        (error_axes, "wrong", result.wrong, "wrong", "#d1495b"),
        (error_axes, "false_accepts", result.false_accepts, "false accepts", "#2a6fbb"),
    ):
        if rate.total:
            rates = [compute_rate(getattr(point, field), rate.total) for point in result.curve]
            values, low, high = np.array([(each.rate, each.low, each.high) for each in rates]).T
            axes.plot(thresholds, values, color=colour, label=f"{name} (of {rate.total:,})", clip_on=False)
            axes.fill_between(thresholds, low, high, color=colour, alpha=0.13, linewidth=0)
    markers = (
        (result.min_score, "evaluated", ":"),
        (result.threshold.min_score if result.threshold else None, "for the error rate", "--"),
    )
    for axes in (accepted_axes, error_axes):
        for value, name, style in markers:
            if value is not None:
                axes.axvline(value, color="#555", linestyle=style, linewidth=1, label=f"{name}: {value:g}")
        axes.set_xlim(0, 1)
    accepted_axes.set_ylim(0, 1.02)
    error_axes.set_ylim(0, min(error_axes.get_ylim()[1], 1.02))
    return _encode_with_legend(figure)


def _create_panels(
    titles: Sequence[str],
    x_label: str,
    y_label: str,
    size: tuple[float, float] = (3.7, 2.8),
    *,
    share_y: bool = True,
) -> tuple[Figure, list[Axes]]:
    """Margins are set by hand, as an automatic layout would double the time to draw."""
    columns, rows = min(len(titles), _COLUMNS), math.ceil(len(titles) / _COLUMNS)
    width, height = max(size[0] * columns + 0.6, 7.6), size[1] * rows + 0.5
    figure = Figure((width, height))
    margins = {
        "left": 0.75 / width,
        "right": 1 - 0.15 / width,
        "bottom": 0.5 / height,
        "top": 1 - 0.7 / height,
    }
    grid = figure.add_gridspec(rows, columns, hspace=0.42, wspace=0.18, **margins)
    panels: list[Axes] = []
    for index, title in enumerate(titles):
        axes = figure.add_subplot(grid[index], sharey=panels[0] if panels and share_y else None)
        axes.set(xlabel=x_label, ylabel="" if index % columns else y_label)
        axes.set_title(title, size=11, y=1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.tick_params(labelsize=8.5)
        axes.grid(color="#e6e8ec")
        axes.spines[["top", "right"]].set_visible(False)
        panels.append(axes)
    return figure, panels


def _encode_with_legend(figure: Figure) -> bytes:
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_lines()}
    figure.legend(
        handles=list(lines.values()), loc="upper center", ncols=len(lines), frameon=False, fontsize=9
    )
    return _encode_png(figure)


def _encode_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DPI, metadata={"Software": None})
    return file.getvalue()
