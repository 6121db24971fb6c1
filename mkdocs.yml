site_name: her
site_description: Hindsight Experience Replay for goal-conditioned robotics
use_directory_urls: false
extra_css: [site.css]
hooks: [docs/site_files.py]

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    primary: blue grey

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Getting started:
      - docs/start/install.md
      - docs/start/hindsight.md
      - docs/start/tutorial.md
      - docs/guides/agent.md
      - docs/guides/stable-baselines3.md
  - Tasks and data:
      - docs/guides/tasks.md
      - docs/guides/images.md
      - docs/guides/discrete.md
      - docs/guides/batches.md
      - docs/guides/waypoints.md
      - docs/guides/memory.md
      - docs/guides/robot.md
      - docs/guides/demos.md
      - docs/guides/logged-data.md
      - docs/guides/not-learning.md
  - Experiments:
      - docs/guides/running.md
      - docs/guides/workers.md
      - docs/guides/clusters.md
      - docs/guides/evaluating.md
      - docs/guides/watching.md
      - docs/guides/studies.md
      - docs/guides/moving.md
  - Your own ideas:
      - docs/reference/plugins.md
      - docs/guides/algorithms.md
      - docs/guides/strategies.md
  - Reference:
      - docs/reference/settings.md
      - docs/reference/presets.md
      - docs/reference/algorithm.md
      - docs/reference/task-contract.md
      - docs/reference/metrics.md
      - docs/reference/study-files.md
      - docs/reference/files.md
      - docs/reference/python.md
      - docs/reference/api.md
      - docs/reference/glossary.md
  - Results:
      - docs/results/tuned.md
      - docs/results/peers.md
      - docs/results/memory.md
      - docs/results/wider.md
      - docs/results/offline.md
      - docs/results/fast.md
      - docs/results/reference.md
      - docs/results/sum-vs-mean.md
      - docs/results/ideas.md
      - docs/results/speed.md
      - Repeating the experiments: experiments/README.md
  - The project:
      - CHANGELOG.md
      - ARCHITECTURE.md
