"""Makes each file in a `eval/` folder a module of this package."""

from fundusbench.util.paths import search_path

__path__ = [str(folder) for folder in search_path("eval")]
