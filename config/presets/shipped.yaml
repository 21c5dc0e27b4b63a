# Scores the shipped weights at 256 px, on patients whom they have never seen. Name DeepDRiD under `folders`.
size: 256
split: {inputs: 500, targets: 500, validation: 40, test: 70, poor: 200, exact: false, unseen_by_shipped: true}
methods: [shipped, identity, clahe]
seeds: [0]
metrics: [ssim, psnr, audit, robustness, witness, grading]
degradations: 0
real: {retrain: 40}

segmenter: &small {network: unet, width: 12, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
judge: *small
