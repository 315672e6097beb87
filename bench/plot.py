"""Our CPU back end's lead on each case, as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from bench.report import STAGES, leads
from bench.result import Result

COLOURS = "#1f5f8b", "#6aa6c9", "#c3dcea"


def plot_leads(results: Sequence[Result], path: Path) -> None:
    by_stage = [leads(results, "gpuforest-cpu", "cpu", stage) for stage in STAGES]
    places, figure = np.arange(len(by_stage[0])), Figure((7, 1.2 + 0.55 * len(by_stage[0])), layout="constrained")
    axes = figure.subplots()
    for offset, stage, own, colour in zip((-0.27, 0, 0.27), STAGES, by_stage, COLOURS, strict=True):
        bars = axes.barh(places + offset, [lead.ratio for lead in own], 0.27, color=colour, label=stage)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.axvline(1, color="0.2", linewidth=0.8, linestyle="--")
    axes.set_yticks(places, [lead.ours.case for lead in by_stage[0]])
    axes.set_xlabel("times as fast as the fastest other library")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(STAGES), frameon=False)
    figure.savefig(path, dpi=110)
