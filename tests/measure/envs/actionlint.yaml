# The linter of GitHub workflows, with the linter of their shell commands.
conda:
  - actionlint
  - shellcheck
