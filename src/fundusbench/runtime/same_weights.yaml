# Digests of code that is known to train the same weights. They let models outlive an upgrade.
#
# tests/test_planning.py fails if today's digest is missing here. If your edit leaves the weights as they
# were, which tests/test_golden.py shows, append the digest. If it changes them, replace that line's digests
# with it, and say in the changelog which models are trained again.

(loop): [0.1.0, 772bbf7161f46d79, 7920710361aa9239, 3afe91f651ea9027, e09f5b541ce091ca]
(segmenter loop): [0.1.0, 8bd2bffdfe0c31d6, 2d1f7cff2b7cde5a, 4d04781934114aba, 408108a16ebf9c83, d082178685e0d89d]
(segmenting): [0.1.0, dab2714d082c2759, 8607695d85ebc02a, 127dd6855cb82682]
cofenet: [56c99ff7d0bc6853]
context_ot: [ff60d6cc3a627efd]
cunsb: [0.1.0, b0d0321261f7b6b0, db0fdbb029407031, 8ad41c15fece1613]
cyclegan: [0.1.0, 2a936025b158ce98, 59613415f6836be6, e05b68ca6e68a85a]
gfenet: [cf62ad9105881da6, b3d2df6c2ae9c3e4, 398c8adaec7f95f7]
isecret: [be2c3fe7ab4230ec, 066403b1d87465ef]
led: [438f0a346a50ab23]
otre: [0.1.0, c9a3e66d331da046, d9d8e14db3f3559c]
ott: [0.1.0, b65532a0404bca60, 19ea2660272ae258]
pcenet: [f78a71b4c72e58ef]
relight: [0.1.0, a685dcaef14f9f9d, 3333e5dc1f016c64, f5e93d5f5ae3a01a, 3583da6c8e6a6cfe, 4f93db30330587e6]
scrnet: [d5053f666f7d04e3, b8ec677e4a0071b5, 3d35a4cd96ca916e]
tpot: [0.1.0, c90488578e23df0a, e3c9c77535a13fa0]
wgan: [0.1.0, f81814baf8d636a4, 33ddeacf810ae9e1]
