# `paper`, and the baselines that the field compares against.
extends: paper
methods: [cofenet, scrnet, gfenet, pcenet, isecret, led, relight, context_ot, cyclegan, otre, ott, wgan, cunsb, tpot,
  tpot_real, identity, clahe, local_mean, clean, others]
optional: [isecret, tpot_real]  # they need real poor photographs
variants:
  tpot_real: {method: tpot, label: "TPOT, real inputs", settings: {inputs: real}}
