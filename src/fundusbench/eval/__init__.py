"""Makes each file in an `eval/` folder a module of this package."""

from fundusbench.util.moved import forward_imports
from fundusbench.util.paths import search_path

__path__ = [str(folder) for folder in search_path("eval")]
forward_imports()
