site_name: backlit
site_dir: build/manual
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
hooks: [scripts/manual/pages.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [griffe_sphinx, scripts/manual/operators.py]
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            separate_signature: true
            show_root_toc_entry: false
            show_bases: false
            show_source: false

nav:
  - backlit: index.md
  - Starting:
      - install.md
      - phone-to-page.md
      - surfaces.md
      - conventions.md
  - Primitives:
      - gaussians.md
      - meshes.md
      - shading.md
      - volumes.md
      - ellipsoids.md
  - Scenes and fits:
      - scenes.md
      - training.md
      - command-line.md
      - captures.md
      - viewer.md
      - file-formats.md
  - Front ends:
      - pytorch.md
      - jax.md
      - cpp.md
  - Coming from:
      - from-nvdiffrast.md
      - from-gsplat.md
      - from-mvp.md
      - from-ever.md
  - Reference:
      - reference/operators.md
      - reference/scene.md
      - reference/io.md
      - reference/fit.md
  - Inside:
      - benchmarks.md
      - architecture.md
      - contributing.md
      - CHANGELOG.md
