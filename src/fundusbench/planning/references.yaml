# Entries of references.bib, by the name of a method, a data set, a file in eval/ or a network of features.
# Give only fields that you have checked against the source. A plug-in's META may have its own `reference`.

fundusbench: {organisation: The fundusbench contributors, title: fundusbench}
degradation: {note: "The simulated degradation of fundus photographs. Code: HzFu/EyeQ_Enhancement"}

tpot:
  author: Dong and others
  title: "TPOT: Topology Preserving Optimal Transport in Retinal Fundus Image Enhancement"
  booktitle: ISBI
  year: 2025
  url: https://github.com/Retinal-Research/TPOT
otre: {author: Zhu and others, note: "OTRE-GAN. Code: Retinal-Research/OTRE"}
ott: {author: Wang and others, note: "OTT-GAN. Code: Retinal-Research/OTE-GAN"}
wgan: {note: "WGAN, as compared by Dong et al., ISBI 2025"}
context_ot: {note: "Context-aware OT. Code: Retinal-Research/Contextual-OT"}
cyclegan: {note: "CycleGAN, as run in Retinal-Research/OTE-GAN"}
cunsb: {author: Dong and others, note: "CUNSB-RFIE. Code: Retinal-Research/CUNSB-RFIE"}
cofenet: {note: "cofe-Net. Code: joanshen0508/Fundus-correction-cofe-Net"}
scrnet:
  author: Li and Liu and Fu and Shu and Zhao and Luo and Hu and Liu
  title: Structure-consistent restoration network for cataract fundus image enhancement
  booktitle: MICCAI
  year: 2022
  pages: 487–496
  arxiv: "2206.04684"
gfenet:
  author: Li and Liu and Fu and Xu and Shu and Niu and Hu and Liu
  title: A generic fundus image enhancement network boosted by frequency self-supervised representation learning
  journal: Medical Image Analysis
  volume: 90
  pages: 102945
  year: 2023
  arxiv: "2309.00885"
pcenet:
  author: Liu and Li and Fu and Xiao and Gao and Hu and Liu
  title: Degradation-invariant enhancement of fundus images via pyramid constraint network
  booktitle: MICCAI
  year: 2022
  pages: 507–516
isecret:
  author: Cheng and Lin and others
  title: "I-SECRET: importance-guided fundus image enhancement via semi-supervised contrastive constraining"
  booktitle: MICCAI
  year: 2021
  doi: 10.1007/978-3-030-87237-3_9
led:
  author: Cheng and Lin and Huang and He and Luo and Tang
  title: "Learning enhancement from degradation: a diffusion model for fundus image enhancement"
  year: 2023
  arxiv: "2303.04603"
relight: {note: "Relight, a method of fundusbench"}
clahe: {note: CLAHE}

eyeq: {author: Fu and others, note: "EyeQ, a quality grading of EyePACS photographs. Labels: HzFu/EyeQ"}
drive: {author: Staal and others, note: The data set DRIVE}
deepdrid: {note: The data set DeepDRiD}
idrid: {note: The data set IDRiD}
hrf: {note: The data set HRF}
stare: {note: The data set STARE}
fives: {note: The data set FIVES}
chase_db1: {note: The data set CHASE_DB1}

ssim: {note: Structural Similarity Index Measure (SSIM)}
psnr: {note: Peak Signal-to-Noise Ratio (PSNR)}
lpips: {note: LPIPS}
topology: {note: clDice}
kid: {note: KID}
fid: {note: FID}
quality: {author: Engelmann and others, note: "QuickQual-MEME. Code: justinengelmann/QuickQual"}
dinov2: {note: "DINOv2. Weights: facebook/dinov2-small"}
