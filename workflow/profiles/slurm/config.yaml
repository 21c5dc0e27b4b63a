# Submits every job through Slurm:
#
#   export SNAKEMAKE_PROFILE=$PWD/workflow/profiles/slurm
#   snakemake --cores all --use-conda
#
# Account, partitions and GPU type are set under `slurm:` in config/config.yaml.

executor: slurm
jobs: 50
slurm-status-command: squeue  # sacct hangs on clusters without accounting
latency-wait: 60              # shared file systems show new files late
retries: 3                    # a job that was pre-empted, cancelled or out of time resumes
