"""What planning asks of each stage. These records are light, so that planning imports no stage."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from fundusbench.data.degradation.kinds import Degradation
from fundusbench.data.sources.catalogue import DataSet
from fundusbench.data.sources.split import Split
from fundusbench.nn.pretrained import Source
from fundusbench.report.figure_choice import FigureChoice
from fundusbench.report.layout import Layout
from fundusbench.settings import SegmenterSettings, Strict, Values


class Prepare(Strict):
    """List a data set's photographs, each in its part.

    A further test set has the input `trained_on`, the manifest of the photographs that methods train on.
    A vessel set other than the first also has `first_vessels`, the manifest of the first.
    """

    description: DataSet
    split: Split | None = None  # only for the photographs that the methods train on
    barred: list[str] = []  # noqa: RUF012 (patients who may not be tested)


class Synthesise(Strict):
    """Drawn retinas, in place of the data sets."""

    patients: PositiveInt
    vessel_images: PositiveInt  # in each of the training and test parts
    poor: NonNegativeInt = 0  # further patients, whose photographs are poor
    real: NonNegativeInt = 0  # patients with two views of each eye, in each part of a stand-in for DeepDRiD
    lesion_images: NonNegativeInt = 0  # in each part of one for IDRiD


class Selection(Strict):
    """Some photographs of a manifest, and what is done to them."""

    part: str
    degradation: Degradation | None  # without one, a pair keeps its poor image and any other stays clean
    most: PositiveInt | None = None  # a fixed sample of this many
    real: Literal["poor", "good", "any"] | None = None  # photographs of this quality, which have no original
    lesions: bool = False  # with their masks


class Degrade(Strict):
    size: int
    parts: dict[str, Selection]  # by the name of the folder that gets them
    compressed: bool = False  # for a method of a larger `scale`: only what it reads, as a `CompressedPart`


class Probe(Strict):
    size: int
    judged_size: int
    count: int
    degradation: Degradation
    compressed: bool = False  # as in `Degrade`


class Augment(Strict):
    role: str  # of the segmenter that is to learn from the examples
    size: int


class Register(Strict):
    size: int


class Features(Strict):
    network: str  # eval/_NETWORK.py computes them


class Fetch(Strict):
    weights: str | Source


class TrainSegmenter(Strict):
    role: str
    settings: SegmenterSettings


class Train(Strict):
    method: str
    settings: Values
    paired: bool
    seed: int
    degradation: str = "111"  # the type of fresh degradations
    start: float = 0  # as shares of the whole training: from the end of a first phase,
    stop: float = 1  # or only to the end of one


class Enhance(Strict):
    method: str
    settings: Values
    side: int  # of the images that the method was made for
    size: int  # of the outputs
    source: str  # the array that it is handed
    padded: int | None = None  # the side to which its images are padded
    released: str | None = None  # the file of its weights, if it is not trained here
    seen: str | None = None  # and of the patients whom it may not be tested on
    compressed: bool = False  # its images are, as in `Degrade`


class Score(Strict):
    metrics: list[str]
    parts: list[str]


class Evaluate(Strict):
    task: str
    dataset: str
    settings: Values
    seeds: list[int]
    whole_set: bool = False  # the plug-in is a score of a whole set


class Export(Strict):
    supervision: str | None = None  # of the method that is to train on the images; none for a test set
    masks: bool = False  # a test set's fields of view, in place of its images


class Command(Strict):
    command: str
    seed: int


class Collect(Strict):
    folder: str
    test_set: str


class Publish(Strict):
    layout: Layout
    code: dict[str, dict[str, str]]  # today's, for each training


class Report(Publish):
    figure: FigureChoice = FigureChoice()
