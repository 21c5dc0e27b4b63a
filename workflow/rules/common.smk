"""Plans the run, and gives the rules their view of the plan.

A job fills one folder. Its only param is its key, which covers its settings, the code that it
reaches and the keys of its inputs.
"""

import gc
import os
import sys
from pathlib import Path

from snakemake_interface_executor_plugins.settings import DeploymentMethod, ExecMode

from fundusbench.errors import BenchError
from fundusbench.util.paths import ROOT
from fundusbench.planning.session import Session

gc.disable()  # a plan holds much and frees little, so collections would only take time
try:
    session = Session(
        config,
        in_charge=workflow.exec_mode == ExecMode.DEFAULT,
        dry_run=workflow.output_settings.dryrun,
        on_cluster=lambda: workflow.non_local_exec or workflow.remote_exec,
        use_conda=DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method,
    )
except BenchError as error:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(2)
gc.freeze()
gc.enable()

RESULTS = session.config.results
ENVIRONMENTS = session.environments
ENVIRONMENT = ENVIRONMENTS["fundusbench"]
THREADS = session.config.threads
TRAINING_MINUTES = 60 * session.config.slurm.training_hours
inputs, order, needs, outputs = session.inputs, session.order, session.needs, session.outputs

# Paths travel as variables, so that moving the checkout changes no rule. `exec` lets SIGTERM through.
os.environ.update(
    FUNDUSBENCH_HOST=sys.executable,
    FUNDUSBENCH_PYTHON="python" if session.use_conda else sys.executable,
    FUNDUSBENCH_LAUNCH=str(ROOT / "workflow/launch.py"),
)
if not session.use_conda:  # so that a method's own command finds this environment, activated or not
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
ARGUMENTS = '"$FUNDUSBENCH_LAUNCH" {params.order:q} --threads {threads} --gpus {resources.gpu}'
LAUNCH = 'exec "$FUNDUSBENCH_PYTHON" ' + ARGUMENTS
LAUNCH_FROM_HOST = 'exec "$FUNDUSBENCH_HOST" ' + ARGUMENTS  # for environments that lack our libraries


wildcard_constraints:
    name="[^/]+",
    run="[^/]+",
    size=r"\d+",


onstart:
    session.write_orders()
    if workflow.local_exec and session.local_gpus:
        workflow.register_resource("gpu", len(session.local_gpus))


onsuccess:
    session.sign_off()


rule begin:
    localrule: True
    output:
        touch(session.begun),


rule environment:
    localrule: True
    output:
        touch(RESULTS / ".environments/{name}"),
    conda:
        lambda wildcards: ENVIRONMENTS[wildcards.name]
    shell:
        "true"
