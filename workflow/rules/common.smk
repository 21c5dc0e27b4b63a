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
from fundusbench.planning.display import DISPLAY_VARIABLE, Display
from fundusbench.planning.resources import GPUS_VARIABLE, Machine
from fundusbench.planning.session import Session
from fundusbench.planning.unlocking import unlock_after_a_kill
from fundusbench.runtime import fork_server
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
if not workflow.output_settings.dryrun:
    gc.enable()

RESULTS = session.plan.results
ENVIRONMENTS = session.plan.environments
ENVIRONMENT = ENVIRONMENTS["fundusbench"]
LAUNCH = ROOT / "workflow/launch.py"
THREADS = session.plan.config.threads
display = Display(workflow)
machine = Machine(session.plan.config, lambda: workflow.non_local_exec or workflow.remote_exec)
needs, by_seed = machine.needs, machine.priority

# Paths travel as variables, so that moving the checkout changes no rule.
os.environ.update(
    FUNDUSBENCH_HOST=sys.executable,
    FUNDUSBENCH_PYTHON="python" if USE_CONDA else sys.executable,
    FUNDUSBENCH_LAUNCH=str(LAUNCH),
)
if not USE_CONDA:  # so that a method's own command finds this environment, activated or not
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def stage(name, *inputs, folder="{output:q}", python="$FUNDUSBENCH_PYTHON"):
    """The command that runs `fundusbench/stages/NAME.py` on these of the rule's inputs."""
    options = "".join(f" --{each} {{input.{each}:q}}" for each in inputs)
    gpus = os.environ.get(GPUS_VARIABLE, "{resources.gpu}")
    # The display shows what matters of the log. Without it, `tee` prints it all, and outlasts a SIGTERM.
    # `exec` lets that signal through, so a stopped job can save and say so.
    return (
        f"if [ ${{{{{DISPLAY_VARIABLE}-}}}} ]; then exec > {{log:q}};"
        " else exec > >(trap '' INT TERM; tee {log:q} >&2); fi\n"
        f'exec "{python}" "$FUNDUSBENCH_LAUNCH" {name} {folder}{options}'
        f" --threads {{threads}} --gpus {gpus} 2>&1"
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
    if workflow.local_exec and session.review and not workflow.touch:
        # A local run needs no limit on submissions, and with one the scheduler wakes ever more often.
        workflow.scheduler.job_rate_limiter = None
        if session.plan.config.fork_server and not USE_CONDA:
            fork_server.start(LAUNCH, min(THREADS, workflow.cores))
        display.open(session.review)


onsuccess:
    display.close()
    session.sign_off()


onerror:
    display.close()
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
