# Whatever part of EyeQ is present, and DRIVE, at 128 px. Networks are narrow, and each method's `samples`
# gives it about the same time on a CPU, topology term aside. docs/departures.md has the other reasons.
size: 128
split: {inputs: 500, targets: 500, validation: 40, test: 70, poor: 200, exact: false}
methods: [cofenet, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot, relight, identity, clahe, clean, others]
seeds: [0]
metrics: [ssim, psnr, ssim_fov, psnr_fov, lpips, segmentation, topology, audit, robustness, cost,
  witness, kid, fid, quality, grading, lesions, lesion_segmentation, others]
ablation: {method: tpot, setting: lambda_topo, values: [0, 0.1, 1, 10]}
real: {retrain: 300}

segmenter: &small {network: cascade, width: 8, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
judge: &plain {<<: *small, network: unet, width: 12}
tasks:
  segmentation: {<<: *plain, batch_size: 4, samples: 2400}
  topology: {<<: *plain, width: 8, depth: 3, crop: 64, batch_size: 4, samples: 4800, learning_rate: 5.0e-3}
  lesion_segmentation: {<<: *plain, width: 8, crop: 32, batch_size: 8, samples: 3200, learning_rate: 5.0e-3}

training: {precision: float32, samples: 4800, batch_size: 4, validations: 24}
settings:
  ott: &narrow {widths: [8, 16, 24], critic_width: 16, learning_rate: 4.0e-4, samples: 6800}
  wgan: {<<: *narrow, samples: 13200, batch_size: 2, generator_rate: 1}
  context_ot: {<<: *narrow, samples: 4800, batch_size: 2, pretrained: resnet18, lambda_context: 25}
  otre: {<<: *narrow, samples: 4400, lambda_ssim: 30, lambda_idt: 10}
  tpot: {<<: *narrow, samples: 5600, flips: true, learning_rate: 6.0e-4, generator_rate: 0.33}
  cyclegan: {<<: *narrow, samples: 1600, batch_size: 1, learning_rate: 1.0e-3}
  cunsb: {width: 4, blocks: 1, init_gain: 1, lambda_ssim: 8, samples: 900, batch_size: 2, learning_rate: 4.0e-3}
  cofenet: {width: 8, blocks: 1, encoder_blocks: [1, 1, 1, 1], scale: 1, pretrained: null, init: identity, samples: 4400, batch_size: 2, learning_rate: 5.0e-4}
  relight: {lighting_widths: [16, 32, 48, 64], detail_widths: [16, 32], jitter: 0.12, samples: 24000, batch_size: 8}
