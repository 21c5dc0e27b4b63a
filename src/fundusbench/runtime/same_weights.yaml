# Digests of code that is known to train the same weights. They let models outlive an upgrade.
#
# tests/test_planning.py fails if today's digest is missing here. If your edit leaves the weights as they
# were, which tests/test_golden.py shows, append the digest. If it changes them, replace that line's digests
# with it, and say in the changelog which models are trained again.

(loop): [0.1.0, 772bbf7161f46d79]
(segmenter loop): [0.1.0, 8bd2bffdfe0c31d6]
(segmenting): [0.1.0, dab2714d082c2759]
cofenet: [0.1.0, 28bdd13171e59c2f]
context_ot: [0.1.0, 9174e90b17879c79]
cunsb: [0.1.0, b0d0321261f7b6b0]
cyclegan: [0.1.0, 2a936025b158ce98]
otre: [0.1.0, c9a3e66d331da046]
ott: [0.1.0, b65532a0404bca60]
relight: [0.1.0, a685dcaef14f9f9d]
tpot: [0.1.0, c90488578e23df0a]
wgan: [0.1.0, f81814baf8d636a4]
