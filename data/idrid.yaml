# IDRiD: photographs and lesion masks by Porwal, Pachade and Kokare, in the official split.
kind: lesions
label: IDRiD
folder: data/IDRiD
train:
  image: A. Segmentation/1. Original Images/a. Training Set/IDRiD_{id}.jpg
  lesions:
    microaneurysms: A. Segmentation/2. All Segmentation Groundtruths/a. Training Set/1. Microaneurysms/IDRiD_{id}_MA.tif
    haemorrhages: A. Segmentation/2. All Segmentation Groundtruths/a. Training Set/2. Haemorrhages/IDRiD_{id}_HE.tif
    hard_exudates: A. Segmentation/2. All Segmentation Groundtruths/a. Training Set/3. Hard Exudates/IDRiD_{id}_EX.tif
    soft_exudates: A. Segmentation/2. All Segmentation Groundtruths/a. Training Set/4. Soft Exudates/IDRiD_{id}_SE.tif
test:
  image: A. Segmentation/1. Original Images/b. Testing Set/IDRiD_{id}.jpg
  lesions:
    microaneurysms: A. Segmentation/2. All Segmentation Groundtruths/b. Testing Set/1. Microaneurysms/IDRiD_{id}_MA.tif
    haemorrhages: A. Segmentation/2. All Segmentation Groundtruths/b. Testing Set/2. Haemorrhages/IDRiD_{id}_HE.tif
    hard_exudates: A. Segmentation/2. All Segmentation Groundtruths/b. Testing Set/3. Hard Exudates/IDRiD_{id}_EX.tif
    soft_exudates: A. Segmentation/2. All Segmentation Groundtruths/b. Testing Set/4. Soft Exudates/IDRiD_{id}_SE.tif
help: >-
  Set `folders: {idrid: DIR}` to the folder that holds "A. Segmentation".
