"""What a digest of code notices, and what it does not."""

from pathlib import Path

import pytest
from helpers import forget_plugins

from fundusbench.errors import BenchError
from fundusbench.plugins.discovery import read_method
from fundusbench.runtime.recipes import training_code

FILES = {
    "mine.py": """
import torch
from typing import ClassVar
from torch.nn import functional as F

from fundusbench.method import Trainable
from fundusbench.methods._blocks import squash
from fundusbench.methods import _table
from fundusbench.settings import TrainingSettings

META = {"label": "Mine", "supervision": "paired"}
GAIN, UNUSED = 2, 3
torch.backends.mkldnn.enabled = True


class Settings(TrainingSettings):
    width: int = 4
    fixed: ClassVar[int] = 1

    @property
    def double(self):
        return 2 * self.width


class BlockSettings:
    scale: float = 1


@_table.register
def registered():
    return 5


class Method(Trainable):
    def enhance(self, low: torch.Tensor):
        if low.ndim != 4:
            raise ValueError("four, please")
        assert len(low), "empty"
        # here
        return squash(F.relu(GAIN * low * BlockSettings.scale)) * _table.ENTRIES["registered"]()
""",
    "_blocks.py": "def squash(x):\n    return x.tanh()\n\n\ndef spare(x):\n    return x + 1\n",
    "_table.py": "ENTRIES = {}\n\n\ndef register(f):\n    ENTRIES[f.__name__] = f\n    return f\n",
}


def digest(*edits):
    files = dict(FILES)
    for name, old, new in edits:
        assert old in files.get(name, "")
        files[name] = files.get(name, "").replace(old, new, 1)
    Path("methods").mkdir(exist_ok=True)
    for name, text in files.items():
        Path("methods", name).write_text(text)
    forget_plugins()
    return training_code("mine", read_method("mine").roots).digest


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "edits",
    [
        [("mine.py", "four, please", "need four dimensions")],
        [("mine.py", '"empty"', '"no images"')],
        [("mine.py", "# here", "print(low.shape)")],
        [("mine.py", "# here", "if len(low) > 9: print('many')")],
        [
            ("mine.py", "# here", "log.info('%s', low.shape)"),
            ("mine.py", "import torch\n", "import logging, torch\nlog = logging.getLogger()\n"),
        ],
        [("mine.py", '"Mine"', '"Ours"')],
        [("mine.py", "low: torch.Tensor", "low")],
        [
            ("mine.py", "width: int = 4", "width: int = 8\n    depth: int = 2")
        ],  # settings count by their values
        [("mine.py", "functional as F", "functional"), ("mine.py", "F.relu", "functional.relu")],
        [("_blocks.py", "x + 1", "x + 2")],
        [("_moved.py", "", FILES["_blocks.py"]), ("mine.py", "fundusbench.methods._blocks", "._moved")],
        [("mine.py", "from fundusbench.methods._blocks import squash", FILES["_blocks.py"])],
        [("mine.py", "import squash", "import *")],
    ],
)
def test_edits_that_cannot_change_the_weights(edits):
    assert digest(*edits) == digest()


@pytest.mark.parametrize(
    "edit",
    [
        ("mine.py", "= 2, 3", "= 4, 3"),
        ("mine.py", "F.relu", "F.gelu"),
        ("mine.py", "from torch.nn import functional as F", "import torch as F"),
        ("mine.py", "enabled = True", "enabled = False"),
        ("mine.py", "2 * self.width", "3 * self.width"),
        ("mine.py", "return 5", "return 6"),
        ("mine.py", "scale: float = 1", "scale: float = 2"),
        ("mine.py", "ClassVar[int] = 1", "ClassVar[int] = 2"),
        ("mine.py", "# here", "if (low := low + 1) is None: print()"),
        ("mine.py", "import squash", "import spare as squash"),
        ("_blocks.py", "tanh", "sigmoid"),
        ("_blocks.py", "def squash", "__import__('torch').manual_seed(1)\ndef squash"),
        ("_table.py", "= f\n", "= lambda: 1\n"),
    ],
)
def test_edits_that_can(edit):
    assert digest(edit) != digest()


def test_a_setting_may_have_a_type_alias():
    head = """
from typing import Literal
type Mode = Literal["fast", "slow"]
class Settings(TrainingSettings):
    mode: Mode = "slow"
"""
    digest(("mine.py", "class Settings(TrainingSettings):\n", head))
    assert read_method("mine").settings({"mode": "fast"})["mode"] == "fast"
    with pytest.raises(BenchError, match="'fast' or 'slow'"):
        read_method("mine").settings({"mode": "medium"})


def test_a_constant_or_an_enum_may_be_a_default():
    head = """
import enum, math
from fundusbench.methods._blocks import WIDTH
from . import _table
class Mode(enum.Enum):
    FAST, SLOW = "fast", "slow"
RATE = math.sqrt(GAIN * 2)
class Settings(TrainingSettings):
    mode: Mode = Mode.SLOW
    rate: float = RATE
    wide: int = 2 * WIDTH + _table.MORE
"""
    digest(
        ("mine.py", "class Settings(TrainingSettings):\n", head),
        ("_blocks.py", "def squash", "import torch\nWIDTH = 7\ndef squash"),
        ("_table.py", "ENTRIES", "MORE = 1\nENTRIES"),
    )
    method = read_method("mine")
    assert {"mode": "slow", "rate": 2, "wide": 15}.items() <= method.settings({}).items()
    with pytest.raises(BenchError, match="'fast' or 'slow'"):
        method.settings({"mode": "medium"})
    with pytest.raises(BenchError, match=r"mine.py, line 16: name 'torch' is not defined"):
        digest(("mine.py", "width: int = 4", "width: float = torch.pi"))
