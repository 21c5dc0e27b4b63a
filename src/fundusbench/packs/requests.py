"""What planning asks of the stages that open a pack."""

from fundusbench.settings import Strict


class Images(Strict):
    label: str
    folder: str
    size: int
    manifest: str = ""


class Unpack(Strict):
    file: str
    runs: dict[str, list[str]]  # in the pack, each with the folders of scores to take
    shared: dict[str, Images]  # the image sets here that must be the pack's
    training: Images
    unseen: list[Images]  # the test sets on which its models are to run
    judged: bool  # some of those scores are the judge's


class UnpackWeights(Strict):
    file: str
    run: str
