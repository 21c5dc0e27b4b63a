name: fundusbench
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  # PyPI's PyTorch is a CUDA build that also runs on a CPU. On a login node without a GPU, conda would
  # pick a CPU-only one. The rest comes from PyPI too, so that all share one set of numerical libraries.
  - pip:
      - filelock==4.7.0
      - filetype==1.2.0
      - gudhi==3.13.0
      - huggingface-hub==2.10.0
      - imagecodecs==2027.1.1
      - jinja2==3.1.6
      - lpips==0.1.4
      - matplotlib==3.11.2
      - numpy==2.6.0
      - opencv-python-headless==5.1.0.95
      - pandas==3.1.2
      - pillow==13.1.0
      - pydantic==2.14.4
      - python-calamine==0.12.0
      - pydicom==3.0.2
      - pyyaml==6.0.5
      - rich==15.0.0
      - safetensors==0.8.0
      - scikit-image==0.26.0
      - scikit-learn==1.10.0
      - scipy==1.18.1
      - seaborn==0.13.2
      - simplejpeg==1.10.1
      - snakemake==9.27.2
      - snakemake-executor-plugin-slurm==2.8.0
      - tensorboardx==2.6.5
      - threadpoolctl==3.8.0
      - tifffile==2027.1.6
      - torch==2.16.0
      - torchvision==0.29.2
      - tqdm==4.70.2
      - typer==0.37.1
