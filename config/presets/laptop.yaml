size: 128
split: {inputs: 500, targets: 500, validation: 40, test: 70, exact: false}
methods: [cofenet, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot, others]
seeds: [0]
metrics: [others]
training: {samples: 4000, batch_size: 2, validations: 20}
segmenter: {network: cascade, width: 8, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
judge: {width: 12, depth: 2, crop: 48, batch_size: 8, samples: 6000, learning_rate: 4.0e-3, decay: true}
settings:
  tpot: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4, lambda_ssim: 15, lambda_idt: 7.5}
  otre: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4, lambda_ssim: 30, lambda_idt: 10}
  ott: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4}
  wgan: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4}
  context_ot: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4, pretrained: resnet18}
  cyclegan: {widths: [8, 16, 24], critic_width: 16, learning_rate: 6.0e-4}
  cunsb: {width: 4, blocks: 2, learning_rate: 2.0e-3}
  cofenet: {width: 8, blocks: 1, encoder_blocks: [1, 1, 1, 1], scale: 1, pretrained: null, init: he, learning_rate: 1.0e-3}
