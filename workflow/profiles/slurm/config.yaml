# Submits every job through Slurm:
#
#   export SNAKEMAKE_PROFILE=$PWD/workflow/profiles/slurm
#   snakemake --cores all --use-conda
#
# Account, partitions, GPU type and the limit on time are set under `slurm:` in config/config.yaml.

executor: slurm
jobs: 50
slurm-status-command: squeue
seconds-between-status-checks: 20
latency-wait: 60  # shared file systems show new files late
retries: 3        # only attempts that saved no progress count
