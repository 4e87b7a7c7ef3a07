name: napari-srr
display_name: SRR
visibility: public
categories: [Image Processing, Transformations]
contributions:
  commands:
    - id: napari-srr.resolve
      title: Super-resolve
      python_name: napari_srr.widgets.resolve:SuperResolve
    - id: napari-srr.compare
      title: Compare methods
      python_name: napari_srr.widgets.compare:Compare
    - id: napari-srr.degrade
      title: Degrade
      python_name: napari_srr.widgets.degrade:Degrade
    - id: napari-srr.batch
      title: Super-resolve a folder
      python_name: napari_srr.widgets.batch:Batch
    - id: napari-srr.train
      title: Train a prior
      python_name: napari_srr.widgets.train:Train
    - id: napari-srr.read
      title: Open calibrated channels
      python_name: napari_srr.reader:get_reader
    - id: napari-srr.write_tiff
      title: Save as OME-TIFF
      python_name: napari_srr.writer:write_layers
    - id: napari-srr.write_zarr
      title: Save as OME-Zarr
      python_name: napari_srr.writer:write_layers
    - id: napari-srr.cameraman
      title: Open the cameraman sample
      python_name: napari_srr.samples:cameraman
    - id: napari-srr.filaments
      title: Open the filaments sample
      python_name: napari_srr.samples:filaments
    - id: napari-srr.burst
      title: Open the burst sample
      python_name: napari_srr.samples:burst
    - id: napari-srr.motorcycle
      title: Open the motorcycle sample
      python_name: napari_srr.samples:motorcycle
    - id: napari-srr.astronaut
      title: Open the astronaut sample
      python_name: napari_srr.samples:astronaut
  readers:
    - command: napari-srr.read
      accepts_directories: true
      filename_patterns: [
        "*.czi", "*.nd2", "*.lif", "*.dv", "*.r3d", "*.mrc", "*.lsm", "*.fits", "*.fit", "*.fts",
        "*.fits.gz", "*.tif", "*.tiff", "*.btf", "*.tf8", "*.zarr", "*.png", "*.jpg", "*.jpeg",
        "*.webp", "*.bmp", "*.gif",
      ]
  writers:
    - command: napari-srr.write_tiff
      display_name: OME-TIFF, with calibration and recipe
      layer_types: ["image*", "labels*"]
      filename_extensions: [.ome.tif, .ome.tiff]
    - command: napari-srr.write_zarr
      display_name: OME-Zarr, with calibration and recipe
      layer_types: ["image*", "labels*"]
      filename_extensions: [.ome.zarr]
  widgets:
    - command: napari-srr.resolve
      display_name: Super-resolve
    - command: napari-srr.compare
      display_name: Compare
    - command: napari-srr.degrade
      display_name: Degrade
    - command: napari-srr.batch
      display_name: Batch
    - command: napari-srr.train
      display_name: Train
  sample_data:
    - command: napari-srr.cameraman
      key: cameraman
      display_name: Cameraman at half size, with its truth
    - command: napari-srr.filaments
      key: filaments
      display_name: Simulated filaments (2 channels, 4 frames)
    - command: napari-srr.burst
      key: burst
      display_name: Burst of 8 frames at half size, to fuse
    - command: napari-srr.motorcycle
      key: motorcycle
      display_name: Motorcycle at quarter size, with a sharp second view
    - command: napari-srr.astronaut
      key: astronaut
      display_name: Astronaut at quarter size, for the face prior
  menus:
    napari/layers/transform:
      - command: napari-srr.resolve
      - command: napari-srr.degrade
    napari/layers/filter:
      - command: napari-srr.resolve
    napari/layers/measure:
      - command: napari-srr.compare
    napari/file/io_utilities:
      - command: napari-srr.batch
