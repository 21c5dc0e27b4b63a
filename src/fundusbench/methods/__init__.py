"""Makes each file in a `methods/` folder a module of this package."""

from fundusbench.util.moved import forward_imports
from fundusbench.util.paths import search_path

__path__ = [str(folder) for folder in search_path("methods")]
forward_imports()
