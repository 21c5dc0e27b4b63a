"""What the trials found, as one page of Markdown."""

from dataclasses import dataclass, field

from benchmarks.gpu.agreement import LIMITS, Differences
from benchmarks.gpu.speed import Speed, Variant
from benchmarks.gpu.worker import Missing

HEADINGS: dict[Variant, str] = {
    "released": "As released",
    "none": "Ours",
    "kernels": "`compile: kernels`",
    "cuda-graphs": "`compile: cuda-graphs`",
}


@dataclass
class Report:
    machine: str
    networks: str  # those that are timed
    minutes: float = 0
    agreement: dict[str, Differences | Missing] = field(default_factory=dict)
    speed: dict[tuple[str, Variant], Speed | Missing] = field(default_factory=dict)

    def problems(self) -> list[str]:
        """Running out of time is one, except for a compiled step, which gets only the time that is spare."""
        found = []
        for name, result in self.agreement.items():
            if isinstance(result, Missing):
                found.append(f"`{name}`, against the CPU: {result.reason}")
            elif not result.agree:
                found.append(f"`{name}` differs from the CPU")
        for (name, variant), speed in self.speed.items():
            if isinstance(speed, Missing) and (speed.failed or variant in ("released", "none")):
                found.append(f"`{name}`, {HEADINGS[variant].lower()}: {speed.reason}")
        return found

    def __str__(self) -> str:
        differences = [[f"`{name}`", *difference_cells(result)] for name, result in self.agreement.items()]
        names = dict.fromkeys(name for name, _ in self.speed)
        speeds = [[f"`{name}`", *(self.speed_cell(name, variant) for variant in HEADINGS)] for name in names]
        sections = [
            "# fundusbench on a GPU",
            f"{self.machine}. This took {self.minutes:.1f} minutes.",
            "## Problems",
            "\n".join(f"- {problem}" for problem in self.problems()) or "None.",
            "## Against the CPU",
            "Relative differences after one step of narrow networks, in float32 without TF32.",
            table(
                ["", "Output", "Losses", "Gradients"], [*differences, ["Limit", *difference_cells(LIMITS)]]
            ),
            "## A training step",
            f"{self.networks}: time, peak memory, and speed relative to the released step.",
            table(["", *HEADINGS.values()], speeds),
        ]
        return "\n\n".join(sections) + "\n"

    def speed_cell(self, name: str, variant: Variant) -> str:
        speed, released = self.speed.get((name, variant)), self.speed.get((name, "released"))
        if not isinstance(speed, Speed):
            return "" if speed is None else "failed" if speed.failed else speed.reason
        parts = [f"{1000 * speed.seconds:,.1f} ms", f"{speed.gibibytes:.1f} GiB"]
        if isinstance(released, Speed) and variant != "released":
            parts.append(f"**{released.seconds / speed.seconds:.1f}×**")
        if variant not in ("released", "none"):
            parts.append(f"ready in {speed.warm_up:.0f} s")
        return ", ".join(parts)


def difference_cells(result: Differences | Missing) -> list[str]:
    if isinstance(result, Missing):
        return ["no result", "", ""]
    return ["" if each is None else f"{each:.1e}" for each in result]


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heading, ["---"] * len(heading), *rows])
