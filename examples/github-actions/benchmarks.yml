# Copy this to .github/workflows/. provenbench's docs/ci.md explains it.
name: Benchmarks

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

# Pushes take turns, so that each adds to the history of the one before. Without `queue: max`, a
# third push would cancel the one that is waiting. Pull requests do not wait.
concurrency:
  group: benchmarks-${{ github.event_name == 'push' && github.ref || github.run_id }}
  queue: max

defaults:
  run:
    shell: bash

env:
  THRESHOLD: 2%

jobs:
  benchmarks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # A pull request's new run cancels its old one. GitHub does not allow this beside `queue: max`.
    concurrency:
      group: benchmarks-job-${{ github.event_name == 'pull_request' && github.ref || github.run_id }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a commit's place in history needs all of it
          submodules: recursive
          lfs: true
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install provenbench
        env:
          REQUIREMENT: ${{ vars.PROVENBENCH }}
        run: pip install "${REQUIREMENT:?set the repository variable PROVENBENCH to a wheel or git URL}"

      # GitHub checks out the pull request merged into its base, which is the first parent.
      - name: Compare the pull request with its base
        if: github.event_name == 'pull_request'
        run: >-
          provenbench compare commit=HEAD^ commit=HEAD --measure --check --format markdown
          --threshold "$THRESHOLD" | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Restore the history
        if: github.event_name == 'push'
        uses: actions/cache/restore@v5
        with:
          path: results/records
          key: provenbench-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: provenbench-
      - name: Measure this commit
        if: github.event_name == 'push'
        run: provenbench run
      - name: List the steps in the history
        if: github.event_name == 'push' && !cancelled()
        run: provenbench history --changes --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
      - name: Save the history
        if: github.event_name == 'push' && !cancelled()
        uses: actions/cache/save@v5
        with:
          path: results/records
          key: provenbench-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Keep the records and the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: benchmarks
          path: |
            results/records
            results/report.html
