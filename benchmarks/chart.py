"""Draws the chart of docs/benchmarks.md from the latest run of each of its two benchmarks."""

import json
import sys
from pathlib import Path
from typing import Any

FIGURES = Path("build/figures.json")
CHART = Path("docs/benchmarks.svg")

SPEED_UPS = {
    "`shared_backbone`, keras": "Three models, one backbone",
    "`encoder_twice`, keras": "Transformer applied twice",
    "`lstm_twice`, keras": "LSTM applied twice",
    "`train_step`, keras": "Training step with a metric",
    "`plain_resnet`, keras": "Plain ResNet50",
    "`plain_transformer`, keras": "Plain transformer",
}
EXPORTS = {
    "k2_bilstm": "BiLSTM, tf_keras",
    "retrieval": "Retrieval, one table",
    "k3_transformer": "Transformer, Keras 3",
    "k2_transformer": "Transformer, tf_keras",
    "k3_resnet": "ResNet50, Keras 3",
    "k2_resnet": "ResNet50, tf_keras",
}


def note(row: str, values: dict[str, float]) -> None:
    FIGURES.parent.mkdir(exist_ok=True)
    FIGURES.write_text(json.dumps(_figures() | {row: values}, indent=1))


def _figures() -> dict[str, dict[str, float]]:
    return json.loads(FIGURES.read_text()) if FIGURES.exists() else {}


def _panel(axes: Any, title: str, rows: dict[str, str], colors: dict[str, str]) -> None:
    figures = _figures()
    for index, (series, color) in enumerate(colors.items()):
        places = [row + 0.38 * (index - 0.5) for row in range(len(rows))]
        bars = axes.barh(
            places, [figures[row][series] for row in rows], 0.36, color=color, label=series
        )
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8, bbox={"color": "white", "pad": 0})
    axes.axvline(1, color="#999999", linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(rows)), rows.values())
    axes.set_xticks([1], ["stock"])
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    axes.set_title(title, loc="right", fontsize=10, fontweight="bold")
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.05), ncols=2, frameon=False)


def main() -> None:
    import matplotlib
    from matplotlib.figure import Figure

    if missing := [row for row in SPEED_UPS | EXPORTS if row not in _figures()]:
        sys.exit(f"Run `make benchmark benchmark-rewrite` first: {missing[0]} has no figures.")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9}):
        figure = Figure((9, 3.4), layout="constrained")
        left, right = figure.subplots(1, 2)
        _panel(
            left,
            "Speed-up on one thread (more is better)",
            SPEED_UPS,
            {"Plugin": "#1f6fb2", "XLA": "#b5b5b5"},
        )
        _panel(
            right,
            "After tf-plugin optimize (less is better)",
            EXPORTS,
            {"File size": "#1f6fb2", "Python load time": "#e39a2d"},
        )
        figure.savefig(CHART, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
