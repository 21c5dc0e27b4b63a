# Scores `fundusbench enhance` and its shipped weights at 256 px, on patients whom they have never seen.
# It runs in a checkout. Naming the weights' file makes a change to it rerun the row.
size: 256
split: {inputs: 500, targets: 500, validation: 40, test: 70, poor: 200, exact: false, unseen_by_shipped: true}
methods: [shipped, identity, clean]
seeds: [0]
metrics: [ssim, psnr, ssim_fov, psnr_fov, segmentation, audit, robustness]
external:
  shipped:
    label: "Relight, shipped weights"
    supervision: paired
    enhance: fundusbench enhance {input} {output} --weights src/fundusbench/weights/relight/weights.safetensors
    watch: [src/fundusbench, methods/relight.py]

segmenter: &small {network: unet, width: 12, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
judge: *small
tasks:
  segmentation: {<<: *small, batch_size: 4, samples: 4800}
