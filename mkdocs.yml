site_name: rfrig
strict: true
use_directory_urls: false
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /tests/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # web fonts would come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core, sync, radar, capture, calibration, dataset]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source

nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/rig.md
      - guides/record.md
      - guides/fix.md
      - guides/import.md
      - guides/train.md
      - guides/live.md
      - guides/publish.md
  - Reference:
      - glossary.md
      - commands.md
      - rig.md
      - simulator.md
      - recording.md
      - calibration.md
      - building.md
      - reviewing.md
      - existing-data.md
      - radar-files.md
      - models.md
      - publishing.md
      - formats.md
      - frames-and-clocks.md
      - python.md
      - Python interface:
          - api/index.md
          - api/rfdataset.md
          - api/reference.md
          - api/rfcapture.md
          - api/rfcalib.md
          - api/rfradar.md
          - api/rfsync.md
      - benchmarks.md
  - How to add:
      - A product: extending/product.md
      - A format: extending/format.md
      - A driver: extending/driver.md
      - A detector: extending/detector.md
      - A model: extending/model.md
  - Inside:
      - architecture.md
      - methods.md
