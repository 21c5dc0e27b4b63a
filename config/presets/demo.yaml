# Drawn retinas, tiny networks and seconds of training: it shows the workflow, and ranks nothing.
synthetic: {patients: 40, vessel_images: 4, poor: 12, real: 6, lesion_images: 3}
size: 64
split: {inputs: 28, targets: 28, validation: 8, test: 16, exact: false}
methods: [cofenet, scrnet, gfenet, pcenet, isecret, led, relight, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot,
  identity, clahe, local_mean, clean, others]
optional: [isecret]  # they need real poor photographs
seeds: [0]
metrics: [ssim, psnr, ssim_fov, psnr_fov, segmentation, topology, audit, robustness, cost,
  witness, lesions, lesion_segmentation, others]
ablation: {method: tpot, setting: lambda_topo, values: [0, 0.1, 1, 10]}
repeats: 1
probes: 8
degradations: 3

segmenter: &small {network: cascade, width: 4, depth: 2, crop: 32, batch_size: 8, samples: 1600, learning_rate: 1.0e-2, decay: true}
judge: &plain {<<: *small, network: unet, width: 8}
tasks:
  segmentation: {<<: *plain, depth: 1, batch_size: 4, samples: 1200, learning_rate: 1.0e-2}
  topology: {<<: *plain, depth: 3, crop: 48, batch_size: 4, samples: 560, learning_rate: 3.0e-3}
  lesion_segmentation: {<<: *plain, depth: 1, crop: 24, batch_size: 4, samples: 240, learning_rate: 1.0e-2}

training: {precision: float32, samples: 600, batch_size: 2, validations: 5}
settings:
  ott: &narrow {widths: [8, 8, 16], critic_width: 8, learning_rate: 6.0e-4, samples: 200}
  wgan: {<<: *narrow, samples: 300}
  context_ot: {<<: *narrow, samples: 140, pretrained: resnet18, lambda_context: 12}
  otre: {<<: *narrow, samples: 160, lambda_ssim: 15, lambda_idt: 5}
  tpot: {<<: *narrow, samples: 160, lambda_ssim: 15, lambda_idt: 7.5}
  cyclegan: {<<: *narrow, samples: 70}
  cunsb: {width: 4, blocks: 1, init_gain: 1, adds_input: true, lambda_nce: 0.02, samples: 24, batch_size: 1, learning_rate: 4.0e-3}
  cofenet: {width: 4, blocks: 1, encoder_blocks: [1, 1, 1, 1], scale: 1, pretrained: null, init: identity, samples: 140, learning_rate: 1.0e-3}
  relight: {field: mask, lighting_widths: [16, 16, 16], detail_widths: [8, 16], patterns: 64, samples: 600, batch_size: 4}
  scrnet: &twin {widths: [8, 16], fresh_degradations: false, zooms: [], select_by: ssim, samples: 300, learning_rate: 4.0e-3}
  gfenet: {<<: *twin, samples: 240}
  pcenet: {widths: [8, 8, 8, 8], group_size: 2, zooms: [], select_by: ssim, samples: 140, learning_rate: 4.0e-3}
  isecret: {width: 4, blocks: 1, critic_width: 4, adds_input: true, weighting: released, patches: 32, lambda_contrastive: 0.05, lambda_adversarial: 0.1, fresh_degradations: false, samples: 100, learning_rate: 2.0e-2}
  led: {scale: 1, widths: [8, 8, 16, 16], blocks: 1, groups: 1, predicts: correction, stride: 800, warm_up: 0.05, select_by: ssim, samples: 120, learning_rate: 5.0e-3}
