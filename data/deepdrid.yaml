# DeepDRiD: two photographs of each eye, with quality and retinopathy grades by Liu et al. (Patterns 2022).
# The official validation folder is the test set.
kind: real
label: DeepDRiD
folder: data/DeepDRiD
tables:
  - &training regular_fundus_images/regular-fundus-training/regular-fundus-training.csv
  - regular_fundus_images/regular-fundus-validation/regular-fundus-validation.csv
train: [*training]
columns: {image: image_path, patient: patient_id, grade: [left_eye_DR_Level, right_eye_DR_Level]}
poor: {Clarity: {at_most: 6}, Artifact: {at_least: 6}}
eye: '_([lr])\d$'
help: >-
  Set `folders: {deepdrid: DIR}` to the folder that holds regular_fundus_images/.
