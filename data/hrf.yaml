# HRF: 15 healthy, 15 diabetic and 15 glaucomatous eyes. 01_h, 01_dr and 01_g are three people.
# It has no official split. As is usual, the first five of each kind train.
kind: vessels
label: HRF
folder: data/HRF
train:
  image: images/{id}.jpg
  label: manual1/{id}.tif
  mask: mask/{id}_mask.tif
  patients: [
    01_h, 02_h, 03_h, 04_h, 05_h,
    01_dr, 02_dr, 03_dr, 04_dr, 05_dr,
    01_g, 02_g, 03_g, 04_g, 05_g,
  ]
test:
  image: images/{id}.jpg
  label: manual1/{id}.tif
  mask: mask/{id}_mask.tif
  patients: [
    06_h, 07_h, 08_h, 09_h, 10_h, 11_h, 12_h, 13_h, 14_h, 15_h,
    06_dr, 07_dr, 08_dr, 09_dr, 10_dr, 11_dr, 12_dr, 13_dr, 14_dr, 15_dr,
    06_g, 07_g, 08_g, 09_g, 10_g, 11_g, 12_g, 13_g, 14_g, 15_g,
  ]
help: >-
  Set `folders: {hrf: DIR}` to the folder that holds images/, manual1/ and mask/.
