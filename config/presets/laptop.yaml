# Whatever part of EyeQ is present, and DRIVE, at 128 px. Networks are narrow, and each method's `samples`
# gives it about the same time on a CPU, topology term aside. docs/departures.md has the other reasons.
size: 128
split: {inputs: 500, targets: 500, validation: 40, test: 70, poor: 200, exact: false}
methods: [cofenet, scrnet, gfenet, pcenet, isecret, led, relight, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot,
  tpot_real, identity, clahe, local_mean, clean, others]
optional: [isecret, tpot_real]  # they need real poor photographs
variants:
  tpot_real: {method: tpot, label: "TPOT, real inputs", settings: {inputs: real}}
seeds: [0]
metrics: [ssim, psnr, ssim_fov, psnr_fov, lpips, segmentation, topology, audit, robustness, cost,
  witness, kid, fid, quality, grading, lesions, lesion_segmentation, others]
ablation: {method: tpot, setting: lambda_topo, values: [0, 0.1, 1, 10], seeds: [0, 1, 2]}
real: {retrain: 300}

segmenter: &small {network: cascade, width: 8, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
judge: &plain {<<: *small, network: unet, width: 12}
tasks:
  segmentation: {<<: *plain, batch_size: 4, samples: 2400}
  topology: {<<: *plain, width: 8, depth: 3, crop: 64, batch_size: 4, samples: 4800, learning_rate: 5.0e-3}
  quality: {most: 40}
  lesion_segmentation: {<<: *plain, width: 8, crop: 32, batch_size: 8, samples: 3200, learning_rate: 5.0e-3}

training: {precision: float32, samples: 4800, batch_size: 4, validations: 24}
settings:
  wgan: {<<: &narrow {widths: [8, 16, 24], critic_width: 16, learning_rate: 4.0e-4}, samples: 13200, batch_size: 2, generator_rate: 1}
  ott: {<<: *narrow, samples: 6800, lambda_transport: 60}
  context_ot: {<<: *narrow, samples: 4800, batch_size: 2, learning_rate: 8.0e-4, pretrained: resnet18, lambda_context: 25}
  otre: {<<: *narrow, samples: 4400, lambda_ssim: 30, lambda_idt: 10}
  tpot: {<<: *narrow, samples: 5600, flips: true, learning_rate: 6.0e-4, generator_rate: 0.33}
  cyclegan: {<<: *narrow, samples: 1600, batch_size: 1, learning_rate: 1.0e-3}
  cunsb: {width: 4, blocks: 1, init_gain: 1, adds_input: true, lambda_nce: 0.02, samples: 620, batch_size: 1, learning_rate: 4.0e-3, validations: 12}
  cofenet: {width: 8, blocks: 1, encoder_blocks: [1, 1, 1, 1], scale: 1, pretrained: null, init: identity, lambda_vessels: 1, samples: 3600, batch_size: 2, learning_rate: 5.0e-4}
  relight: {field: mask, lighting_widths: [16, 32, 48, 64], detail_widths: [16, 32], jitter: 0.12, samples: 24000, batch_size: 8}
  scrnet: &twin {widths: [16, 32], zooms: [], select_by: ssim, samples: 11000, batch_size: 2, learning_rate: 2.0e-3}
  gfenet: {<<: *twin, samples: 8500}
  pcenet: {widths: [16, 16, 16, 32], group_size: 2, zooms: [], select_by: ssim, samples: 6000, batch_size: 2, learning_rate: 4.0e-3}
  isecret: {width: 8, blocks: 4, critic_width: 8, adds_input: true, weighting: released, patches: 64, lambda_contrastive: 0.05, lambda_adversarial: 0.1, samples: 3400, batch_size: 1, learning_rate: 4.0e-3}
  led: {scale: 1, widths: [8, 16, 32, 32, 32], blocks: 1, groups: 1, predicts: correction, stride: 800, warm_up: 0.02, select_by: ssim, validations: 12, fresh_degradations: true, samples: 5000, batch_size: 2, learning_rate: 3.0e-3}

# The search behind those settings, which `fundusbench sweep` repeats. Each method gets a fifth of its samples, and three
# candidates: a starting point, twice its learning rate, and one change of its own. The best by validation SSIM is above,
# if it leads the starting point by 0.01.
sweep:
  settings: {validations: 6}
  methods:
    ott:
      settings: {samples: 1360}
      candidates: [{learning_rate: 0.0004, lambda_transport: 30}, {learning_rate: 0.0008, lambda_transport: 30}, {learning_rate: 0.0004, lambda_transport: 60}]
    wgan:
      settings: {samples: 2640}
      candidates: [{learning_rate: 0.0004, generator_rate: 1}, {learning_rate: 0.0008, generator_rate: 1}, {learning_rate: 0.0004, generator_rate: 2}]
    context_ot:
      settings: {samples: 960}
      candidates: [{learning_rate: 0.0004, lambda_context: 25}, {learning_rate: 0.0008, lambda_context: 25}, {learning_rate: 0.0004, lambda_context: 50}]
    otre:
      settings: {samples: 880}
      candidates: [{learning_rate: 0.0004, lambda_ssim: 30}, {learning_rate: 0.0008, lambda_ssim: 30}, {learning_rate: 0.0004, lambda_ssim: 60}]
    tpot:
      settings: {samples: 1120}
      candidates: [{learning_rate: 0.0006, lambda_ssim: 30}, {learning_rate: 0.0012, lambda_ssim: 30}, {learning_rate: 0.0006, lambda_ssim: 60}]
    cyclegan:
      settings: {samples: 320}
      candidates: [{learning_rate: 0.001, lambda_cycle: 10}, {learning_rate: 0.002, lambda_cycle: 10}, {learning_rate: 0.001, lambda_cycle: 20}]
    cunsb:
      settings: {samples: 124}
      candidates: [{learning_rate: 0.004, lambda_ssim: 0.8}, {learning_rate: 0.008, lambda_ssim: 0.8}, {learning_rate: 0.004, lambda_ssim: 0.3}]
    cofenet:
      settings: {samples: 720}
      candidates: [{learning_rate: 0.0005, lambda_spots: 10}, {learning_rate: 0.001, lambda_spots: 10}, {learning_rate: 0.0005, lambda_spots: 1}]
    relight:
      settings: {samples: 4800}
      candidates: [{learning_rate: 0.0025, lambda_ssim: 0.5}, {learning_rate: 0.005, lambda_ssim: 0.5}, {learning_rate: 0.0025, lambda_ssim: 1}]
    scrnet:
      settings: {samples: 2200}
      candidates: [{learning_rate: 0.002, lambda_photograph: 1}, {learning_rate: 0.004, lambda_photograph: 1}, {learning_rate: 0.002, lambda_photograph: 4}]
    gfenet:
      settings: {samples: 1700}
      candidates: [{learning_rate: 0.002, lambda_photograph: 1}, {learning_rate: 0.004, lambda_photograph: 1}, {learning_rate: 0.002, lambda_photograph: 4}]
    pcenet:
      settings: {samples: 1200}
      candidates: [{learning_rate: 0.002, lambda_consistency: 10}, {learning_rate: 0.004, lambda_consistency: 10}, {learning_rate: 0.002, lambda_consistency: 1}]
    isecret:
      settings: {samples: 680}
      candidates: [{learning_rate: 0.004, lambda_adversarial: 0.1}, {learning_rate: 0.008, lambda_adversarial: 0.1}, {learning_rate: 0.004, lambda_adversarial: 0.02}]
    led:
      settings: {samples: 1000}
      candidates: [{learning_rate: 0.003, fresh_degradations: false}, {learning_rate: 0.006, fresh_degradations: false}, {learning_rate: 0.003, fresh_degradations: true}]
