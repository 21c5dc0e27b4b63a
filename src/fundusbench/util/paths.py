"""Where the workflow and its plug-ins are, in a checkout and in an installed wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]


def search_path(folder: str) -> list[Path]:
    """The working directory's `folder`, then the built-in one that it overrides."""
    return list(dict.fromkeys([Path.cwd().resolve() / folder, ROOT / folder]))
