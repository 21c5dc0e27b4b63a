"""Makes `fundusbench` importable and, as a script, runs one job or the fork server.

Only this one package is exposed, so a rule's conda environment needs no copy of it and sees nothing
else of the environment that Snakemake runs in.
"""

import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src/fundusbench" if (ROOT / "src").is_dir() else ROOT.parent

if "fundusbench" not in sys.modules:
    spec = importlib.util.spec_from_file_location("fundusbench", PACKAGE / "__init__.py")
    assert spec and spec.loader
    sys.modules["fundusbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["fundusbench"])

if __name__ == "__main__" and sys.argv[1:2] == ["fork-server"]:
    from fundusbench.runtime.fork_server import serve

    serve(threads=int(sys.argv[2]))
elif __name__ == "__main__":
    from fundusbench.runtime.handover import hand_over

    hand_over()

    from fundusbench.runtime.runner import main

    main(sys.argv[1:])
