# The hook runs the linters at the versions in constraints.txt, as CI does.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff, mypy and import-linter
        entry: python run.py lint
        language: system
        types: [python]
        pass_filenames: false
