"""Plans the run, and gives the rules their view of the plan.

Each rule begins with `jobs = session.jobs(PATTERN)`, which names the folders that its jobs fill. Then:

    jobs.input(NAME)   an input whose path depends on the method or the config; some jobs have none
    jobs.outdated      reruns a job whose code, settings, data or libraries have changed, or whose
                       result is damaged. Snakemake's own triggers are off: see profiles/default.

`needs(STAGE)` gives the memory, time and GPU that planning/resources.py lists for a stage.
"""

import gc
import os
import sys
from pathlib import Path

from snakemake_interface_executor_plugins.settings import DeploymentMethod, ExecMode

from fundusbench.errors import BenchError
from fundusbench.planning import executor
from fundusbench.planning.resources import GPUS_VARIABLE, Machine
from fundusbench.planning.session import Session
from fundusbench.planning.unlocking import unlock_after_a_kill
from fundusbench.util.explain import explain
from fundusbench.util.paths import ROOT

USE_CONDA = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method

gc.disable()  # a plan holds much and frees little, so collections would only take time
try:
    if workflow.exec_mode == ExecMode.DEFAULT:
        session = Session.start(config, USE_CONDA)
        executor.install(session.plan)
        if not workflow.output_settings.dryrun:
            unlock_after_a_kill()
    else:
        session = Session.resume()
except (BenchError, OSError) as error:
    print(f"Error: {explain(error)}", file=sys.stderr)
    sys.exit(2)
gc.freeze()
gc.enable()

RESULTS = session.plan.results
ENVIRONMENTS = session.plan.environments
ENVIRONMENT = ENVIRONMENTS["fundusbench"]
THREADS = session.plan.config.threads
machine = Machine(session.plan.config, lambda: workflow.non_local_exec or workflow.remote_exec)
needs, by_seed = machine.needs, machine.priority

# Paths travel as variables, so that moving the checkout changes no rule.
os.environ.update(
    FUNDUSBENCH_HOST=sys.executable,
    FUNDUSBENCH_PYTHON="python" if USE_CONDA else sys.executable,
    FUNDUSBENCH_LAUNCH=str(ROOT / "workflow/launch.py"),
)
if not USE_CONDA:  # so that a method's own command finds this environment, activated or not
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def stage(name, *inputs, folder="{output:q}", python="$FUNDUSBENCH_PYTHON"):
    """The command that runs `fundusbench/stages/NAME.py` on these of the rule's inputs."""
    options = "".join(f" --{each} {{input.{each}:q}}" for each in inputs)
    gpus = os.environ.get(GPUS_VARIABLE, "{resources.gpu}")
    # `exec` lets SIGTERM through, and `tee` outlasts it, so a stopped job can save and say so.
    return (
        f'exec "{python}" "$FUNDUSBENCH_LAUNCH" {name} {folder}{options}'
        f" --threads {{threads}} --gpus {gpus}"
        " > >(trap '' INT TERM; tee {log:q} >&2) 2>&1"
    )


wildcard_constraints:
    dataset="[^/]+",
    test_set="[^/]+",
    name="[^/]+",
    run="[^/]+",
    size=r"\d+",


onstart:
    asked = workflow.dag_settings  # not yet known while this file is read
    if asked.forcerun or asked.forceall or asked.forcetargets:
        session.force()
    if workflow.local_exec and machine.local_gpus:
        workflow.register_resource("gpu", len(machine.local_gpus))


onsuccess:
    session.sign_off()


onerror:
    session.rank()


rule environment:
    """Build a conda environment."""
    localrule: True
    output:
        touch(RESULTS / ".environments/{name}"),
    log:
        RESULTS / "logs/environments/{name}.log",
    conda:
        lambda wildcards: ENVIRONMENTS[wildcards.name]
    shell:
        'echo "${{CONDA_PREFIX:-no conda}}" > {log:q}'
