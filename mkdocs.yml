site_name: graphfeed
site_description: A data loader for graph neural networks
use_directory_urls: false  # so that the built pages also open straight from the disk

theme:
  name: material
  font: false  # the site loads nothing from a network
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            docstring_section_style: list
            heading_level: 3
            # Each page lists the members to show, since some without an underscore are internal.
            # Use `inherited_members` only beside such a list: alone, it shows even private ones.
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - quickstart.md
      - database-tutorial.md
      - recommendation-tutorial.md
      - from-dgl.md
      - from-pyg.md
      - when-to-store.md
  - Guide:
      - datasets.md
      - databases.md
      - tables.md
      - sampling.md
      - store.md
      - loader.md
      - features.md
      - large-features.md
      - large-graphs.md
      - fewer-bytes.md
      - graphs.md
      - training.md
      - gpus.md
      - threads.md
      - remote.md
      - many-machines.md
      - extending.md
      - cli.md
  - API reference:
      - Names, errors and variables: api.md
      - reference/sampling.md
      - reference/stores.md
      - reference/loader.md
      - reference/features.md
      - reference/graphs.md
      - reference/transforms.md
      - reference/datasets.md
      - reference/pyg.md
      - reference/dgl.md
      - reference/errors.md
  - Background:
      - glossary.md
      - limits.md
      - benchmarks.md
      - store-format.md
      - architecture.md
