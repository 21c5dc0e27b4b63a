"""How often `enhance` refuses and flags. Most tuning was on even patients, so these are the odd."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.everyday import everyday, through_a_round_window
from benchmarks.timing import heading, row
from fundusbench.data.images import Image, read_image
from fundusbench.errors import BenchError
from fundusbench.restore import Photograph, why_no_retina
from fundusbench.util.files import read_rows


def verdict(image: Image) -> list[str]:
    try:
        photograph = Photograph(image)
    except BenchError:
        return ["Refused"]
    return ["Refused"] if why_no_retina(photograph) else photograph.flags


def graded(folder: Path, tables: str, name: str, grade: str, value: str) -> Iterator[Image]:
    """The photographs of odd patients that have this value in the column `grade`."""
    files = {path.stem: path for path in folder.rglob("*.jp*g")}
    for line in (line for table in sorted(folder.glob(tables)) for line in read_rows(table)):
        image = Path(line[name]).stem
        if image in files and line[grade] == value and int(image.split("_")[0]) % 2:
            yield read_image(files[image])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.guards", description=__doc__)
    parser.add_argument("eyeq", type=Path, help="the folder of EyeQ")
    parser.add_argument("deepdrid", type=Path, help="DeepDRiD's folder regular-fundus-training")
    arguments = parser.parse_args()
    groups: dict[str, Iterable[Image]] = {}
    for value, grade in enumerate(("good", "usable", "reject")):
        groups[f"EyeQ, {grade}"] = graded(arguments.eyeq, "Label_EyeQ_*.csv", "image", "quality", str(value))
    for value, grade in enumerate(("poor", "good")):
        groups[f"DeepDRiD, {grade}"] = graded(
            arguments.deepdrid, "*.csv", "image_id", "Overall quality", str(value)
        )
    groups["Everyday and drawn pictures"] = everyday().values()
    groups["The same in a round window"] = map(through_a_round_window, everyday().values())

    columns = ("Refused", "Glare", "Deep shadow")
    heading("Pictures", "Number", *columns)
    for group, images in groups.items():
        verdicts = [" ".join(verdict(image)) for image in images]
        row(group, len(verdicts), *(sum(column in each for each in verdicts) for column in columns))


if __name__ == "__main__":
    main()
