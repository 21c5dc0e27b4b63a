# As published, on all of EyeQ and DRIVE. Each method's file holds its published settings.
size: 256
split: {inputs: 5000, targets: 5000, validation: 300, test: 6217, exact: true}
methods: [cofenet, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot, relight, identity, clahe, clean, others]
seeds: [0, 1, 2]
metrics: [ssim, psnr, ssim_fov, psnr_fov, lpips, segmentation, topology, audit, robustness, cost,
  witness, kid, fid, quality, grading, lesions, lesion_segmentation, others]
ablation: {method: tpot, setting: lambda_topo, values: [0, 0.1, 1, 10]}
device: cuda
threads: 4

segmenter: {network: cascade, width: 32, batch_size: 16, samples: 320000, learning_rate: 1.0e-4}
judge: {width: 32, batch_size: 8, samples: 64000, decay: true}

settings:
  relight: {field: mask}
