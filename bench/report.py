"""Results as Markdown and as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from statistics import geometric_mean
from typing import NamedTuple

from bench.libraries import LIBRARIES
from bench.machine import Machine
from bench.result import Result, Stage

STAGES: tuple[Stage, ...] = ("fit", "predict", "predict_proba")
# Each of our back ends, with the device of the peers that it is ranked against.
CONTESTS = (("gpuforest-cpu", "cpu"), ("gpuforest-cuda", "cpu"), ("gpuforest-cuda", "cuda"))

LEGEND = (
    "Times are medians. Fit and predict start from host arrays, and predict takes all the held-out rows at once. "
    "For a regression, predict_proba repeats predict. "
    "The score is held-out accuracy or R². Peak memory is resident host memory during the first full fit, beyond "
    "the input. The first call is a tiny fit and prediction beforehand, which includes any compiling. "
    "A peer is left out of a case whose option it lacks. "
    "Generated cases, those named higgs among them, use a stand-in for HIGGS and not the real data."
)


class Lead(NamedTuple):
    ours: Result
    peer: Result
    ratio: float


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def progress_line(result: Result) -> str:
    if result.error:
        return f"{result.case}, {result.library}: failed: {result.error}"
    times = ", ".join(f"{stage} {duration(result.seconds(stage))}" for stage in STAGES)
    return f"{result.case}, {result.library}: {times}, score {result.score:.4f}"


def leads(results: Sequence[Result], library: str, peer_device: str, stage: Stage) -> list[Lead]:
    """On each case, the time of the fastest outside peer on that device over the library's time."""
    finished = [result for result in results if not result.error]
    outside = {peer.name for peer in LIBRARIES.values() if not peer.ours and peer.device == peer_device}
    found = []
    for ours in finished:
        peers = [result for result in finished if result.case == ours.case and result.library in outside]
        if ours.library == library and peers:
            fastest = min(peers, key=lambda peer: peer.seconds(stage))
            found.append(Lead(ours, fastest, fastest.seconds(stage) / ours.seconds(stage)))
    return found


def markdown(machine: Machine, results: Sequence[Result]) -> str:
    notes = dict.fromkeys(filter(None, (LIBRARIES[result.library].note for result in results)))
    sections = [
        "## Machine",
        machine_list(machine),
        "## Cases",
        _case_table(results),
        "## Results",
        _result_table(results),
        LEGEND,
        *notes,
    ]
    for library, device in CONTESTS:
        by_stage = [leads(results, library, device, stage) for stage in STAGES]
        if by_stage[0]:
            kind = "GPU" if device == "cuda" else "CPU"
            sections += [f"## Lead of {library} over the fastest outside {kind} peer", _lead_table(by_stage)]
    return "\n\n".join(sections)


def as_json(machine: Machine, results: Sequence[Result]) -> str:
    return json.dumps({"machine": asdict(machine), "results": [asdict(result) for result in results]}, indent=1)


def machine_list(machine: Machine) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    return (
        f"- CPU: {machine.cpu}, {machine.cores} usable cores, {machine.memory_bytes / 2**30:.0f} GiB\n"
        f"- GPU: {'; '.join(machine.gpus) or 'none'}\n"
        f"- Software: {machine.system}, {versions}"
    )


def _case_table(results: Sequence[Result]) -> str:
    rows = [
        [
            result.case,
            result.settings.task,
            str(result.settings.option),
            f"{result.train_rows:,} x {result.settings.columns:,}",
            f"{result.test_rows:,}",
            str(result.settings.trees),
            str(result.settings.max_depth or "unlimited"),
            str(result.settings.max_features),
            str(result.settings.threads),
            str(result.repeats),
        ]
        for result in {result.case: result for result in results}.values()
    ]
    header = [
        "case",
        "task",
        "model",
        "training data",
        "held out",
        "trees",
        "depth",
        "features a split",
        "threads",
        "repeats",
    ]
    return markdown_table(header, rows)


def _result_table(results: Sequence[Result]) -> str:
    header = ["case", "library", *STAGES, "score", "nodes", "peak memory", "first call"]
    return markdown_table(header, [[result.case, result.library, *_result_cells(result)] for result in results])


def _result_cells(result: Result) -> list[str]:
    if result.error:
        return [f"failed: {result.error}", *[""] * 6]
    fits = len(result.fit_seconds)
    cut_short = f" (timed out after {fits} of {result.repeats} fits)" if fits < result.repeats else ""
    return [
        duration(result.seconds("fit")) + cut_short,
        *(duration(result.seconds(stage)) for stage in STAGES[1:]),
        f"{result.score:.4f}",
        f"{result.nodes:,}",
        f"{result.peak_bytes / 2**20:,.0f} MiB",
        duration(result.first_call_seconds),
    ]


def _lead_table(by_stage: Sequence[Sequence[Lead]]) -> str:
    rows = [
        [
            own[0].ours.case,
            f"{own[0].ours.score - own[0].peer.score:+.4f}",
            *(f"{lead.ratio:.2f}x over {lead.peer.library}" for lead in own),
        ]
        for own in zip(*by_stage, strict=True)
    ]
    means = [f"{geometric_mean(lead.ratio for lead in stage):.2f}x" for stage in by_stage]
    return markdown_table(["case", "score difference", *STAGES], [*rows, ["geometric mean", "", *means]])
