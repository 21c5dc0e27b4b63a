# Every key here overrides the preset's, and `--config KEY=VALUE` overrides both.
# docs/configuration.md lists them all.

preset: demo  # demo, laptop or paper; see presets/

# The data sets, for laptop and paper.
eyeq: data/eyeq
drive: data/DRIVE

# methods: [tpot, otre, identity]
# seeds: [0, 1, 2]

# slurm:
#   account: my_lab
#   partition: cpu
#   gpu_partition: gpu
#   gpu_type: a100
#   max_hours: 24  # the partitions' limit; docs/cluster.md has the other keys
