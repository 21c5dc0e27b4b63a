"""The `fundusbench` command."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fundusbench.cli.run import without_config
from fundusbench.util.explain import explain
from fundusbench.util.version import VERSION

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Preset = Annotated[str | None, Option(metavar="NAME", help="demo, laptop, paper, full or your own.")]
EyeQ = Annotated[str | None, Option(metavar="DIR", help="The folder of EyeQ.")]
Drive = Annotated[str | None, Option(metavar="DIR", help="The folder of DRIVE.")]
Methods = Annotated[str | None, Option(metavar="A,B", help="The rows, such as tpot,identity.")]
Seeds = Annotated[str | None, Option(metavar="0,1", help="The training seeds.")]
Submit = Annotated[bool, Option("--slurm", help="Submit the jobs with the shipped Slurm profile.")]
Bits = Annotated[
    int | None,
    Option(
        metavar="N", min=8, max=16, help="The depth of 16-bit files that leave most of their range unused."
    ),
]
Config = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="As given to `run`.")]


def pairs(config: list[str] | None) -> dict[str, Any]:
    import yaml

    try:
        return {key: yaml.safe_load(value) for key, value in (each.split("=", 1) for each in config or [])}
    except (ValueError, yaml.YAMLError):
        raise typer.BadParameter("give KEY=VALUE, with the value in YAML", param_hint="--config") from None


def given(**options: str | None) -> dict[str, str]:
    return {key: value for key, value in options.items() if value is not None}


def overrides(
    preset: str | None,
    eyeq: str | None,
    drive: str | None,
    methods: str | None,
    seeds: str | None,
    config: list[str] | None,
) -> dict[str, Any]:
    """What a command must be told, to plan the same run as `run` did."""
    return given(preset=preset, eyeq=eyeq, drive=drive, methods=methods, seeds=seeds) | pairs(config)


def show_version(asked: bool) -> None:
    if asked:
        print(f"fundusbench {VERSION}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, Option("--version", callback=show_version, help="Show the version.")] = False,
) -> None:
    """A benchmark for retinal fundus image enhancement."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    slurm: Submit = False,
) -> None:
    """Run the benchmark in this folder. Further options go to Snakemake."""
    from fundusbench.cli.run import run

    run(given(preset=preset, eyeq=eyeq, drive=drive, methods=methods, seeds=seeds), slurm, context.args)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def sweep(
    context: typer.Context,
    methods: Annotated[str, Option(metavar="A,B", help="Those of the config's `sweep` to try.")] = "all",
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    slurm: Submit = False,
) -> None:
    """Train candidate settings, and rank them on validation data. Further options go to Snakemake."""
    from fundusbench.cli.run import run

    run(given(preset=preset, eyeq=eyeq, drive=drive, sweeping=methods), slurm, context.args)


@app.command()
def check(
    method: Annotated[
        str | None, Option(metavar="NAME", help="Check this method's contract instead.")
    ] = None,
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    config: Config = None,
    slurm: Annotated[bool, Option("--slurm", help="Ask Slurm whether it accepts each kind of job.")] = False,
) -> None:
    """Check data, weights, GPU, disk and Slurm, and estimate a run's hours."""
    from fundusbench.cli.check import check_method, check_run

    chosen = overrides(preset, eyeq, drive, methods, seeds, config)
    if method:
        check_method(method, chosen)
    else:
        check_run(chosen, slurm)


@app.command()
def status(
    tables: Annotated[bool, Option("--tables", help="Write partial tables of what has finished.")] = False,
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    config: Config = None,
) -> None:
    """Show each run's progress, time left and failures."""
    from fundusbench.cli.status import status

    status(overrides(preset, eyeq, drive, methods, seeds, config), tables)


@app.command()
def keep(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Methods, segmenter, judge, or all.")],
    reason: Annotated[str, Option(metavar="TEXT", help="Why the weights stay the same. Tables quote it.")],
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    config: Config = None,
) -> None:
    """Declare an edit to the code harmless, and keep its models."""
    from fundusbench.cli.keep import keep

    keep(names, reason, overrides(preset, eyeq, drive, methods, seeds, config))


@app.command()
def clean(
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="Instead, delete these methods' models.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask.")] = False,
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    config: Config = None,
) -> None:
    """Free the disk of unused models and checkpoints. It lists them, and asks."""
    from fundusbench.cli.clean import clean

    clean(names or [], yes, overrides(preset, eyeq, drive, methods, seeds, config))


@app.command()
def outputs(
    run: Annotated[Path, Argument(metavar="RUN", help="Such as results/demo/runs/tpot.seed0.")],
    destination: Annotated[Path, Argument(metavar="OUT", help="Gets a folder for each test set.")],
    test_set: Annotated[list[str] | None, Option(metavar="NAME", help="Only this one.")] = None,
) -> None:
    """Write a run's enhanced test pictures as PNG files."""
    from fundusbench.cli.outputs import outputs

    outputs(run, destination, test_set or [])


@app.command()
def pack(
    file: Annotated[Path, Argument(metavar="FILE.zip")],
    weights: Annotated[bool, Option("--weights", help="Add the models, for use on other test sets.")] = False,
    preset: Preset = None,
    eyeq: EyeQ = None,
    drive: Drive = None,
    methods: Methods = None,
    seeds: Seeds = None,
    config: Config = None,
) -> None:
    """Write a finished run as one file to share. It holds no photograph."""
    from fundusbench.cli.pack import pack

    pack(file, weights, overrides(preset, eyeq, drive, methods, seeds, config))


@app.command()
def tables(
    file: Annotated[Path, Argument(metavar="FILE.zip")],
    destination: Annotated[Path, Argument(metavar="OUT")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in OUT that differ.")] = False,
) -> None:
    """Rebuild every table of a pack. It needs no data set."""
    from fundusbench.cli.pack_tables import tables

    tables(file, destination, overwrite)


@app.command("methods")
def list_methods() -> None:
    """List the methods that are found."""
    from fundusbench.cli.methods import list_methods

    list_methods()


@app.command()
def new_method(name: str) -> None:
    """Write a short, working method to methods/NAME.py."""
    from fundusbench.cli.methods import new_method

    new_method(name)


@app.command()
def enhance(
    source: Annotated[Path, Argument(metavar="IN", help="A photograph, or a folder tree of them.")],
    destination: Annotated[Path, Argument(metavar="OUT", help="Gets the results, under the same names.")],
    weights: Annotated[Path | None, Option(metavar="FILE", help="A run's model/weights.safetensors.")] = None,
    page: Annotated[Path | None, Option(metavar="FILE.html", help="Write a before-and-after page.")] = None,
    bits: Bits = None,
    insist: Annotated[
        bool, Option("--insist", help="Also enhance pictures that look like no retina.")
    ] = False,
) -> None:
    """Enhance photographs at their own size. For research, not for diagnosis."""
    from fundusbench.cli.enhance import enhance

    enhance(source, destination, weights, page, bits, insist)


@app.command()
def degrade(
    source: Annotated[Path, Argument(metavar="IN", help="A photograph, or a folder tree of them.")],
    destination: Annotated[Path, Argument(metavar="OUT", help="Gets clean/, degraded/ and draws/.")],
    seed: int = 0,
    code: Annotated[str, Option(help="Three digits that switch blur, spots and illumination.")] = "111",
    bits: Bits = None,
) -> None:
    """Crop photographs to 512 px, and write a degraded copy of each."""
    from fundusbench.cli.degrade import degrade

    degrade(source, destination, seed, code, bits)


@app.command()
def score(
    reference: Annotated[Path, Argument(metavar="REFERENCE")],
    candidate: Annotated[Path, Argument(metavar="CANDIDATE")],
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write one row per image here.")] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="A further metric from eval/.")] = None,
    bits: Bits = None,
) -> None:
    """Pair two folders by name, and score them with SSIM and PSNR."""
    from fundusbench.cli.score import score

    score(reference, candidate, csv, ["ssim", "psnr", *(metric or [])], bits)


def main() -> None:
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait for the work in hand
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupt)
    words, config = without_config(sys.argv[1:])  # Snakemake's --config takes several pairs, and typer's one
    try:
        app([*words, *(word for pair in config for word in ("--config", pair))])
    except BaseException as error:
        if interrupted:  # a library that is being imported turns Ctrl-C into errors of its own
            print("Interrupted. The files written so far are whole.", file=sys.stderr)
            sys.exit(128 + signal.SIGINT)
        if isinstance(error, Exception):
            sys.exit(f"Error: {explain(error)}")
        raise
