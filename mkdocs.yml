site_name: endian
site_description: Test code and models on big-endian IBM Z, without the hardware
strict: true
exclude_docs: |
  generate.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [style.css]

markdown_extensions:
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Getting started:
      - getting-started/installation.md
      - getting-started/first-failure.md
  - Guides:
      - guides/python.md
      - guides/compiled.md
      - guides/failures.md
      - guides/ci.md
      - guides/compare.md
      - guides/lint.md
      - guides/move-a-model.md
      - guides/repair-a-model.md
      - guides/library.md
      - guides/bfloat16.md
      - guides/serving.md
  - Concepts:
      - concepts/guests.md
      - concepts/verdicts.md
      - concepts/environment.md
      - concepts/builds.md
      - concepts/damage.md
      - concepts/architecture.md
  - Reference:
      - Commands: reference/commands.md
      - Settings: reference/settings.md
      - reference/test-runs.md
      - reference/images.md
      - Python API: reference/api.md
      - Lint rules: reference/lint-rules.md
      - reference/formats.md
      - Types: reference/types.md
      - reference/limits.md
      - reference/found.md
  - Project:
      - benchmarks.md
      - survey.md
      - changelog.md
      - contributing.md
