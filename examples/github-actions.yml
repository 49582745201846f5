# Copy to .github/workflows/ in a repository made with `hil init`. List npu-hil in its requirements.txt.
# The runner has the label npu-bench, the boards of boards.yaml, Python 3.11 or later and RISC-V GCC.
# These actions run on Node 24, which needs version 2.327.1 or later of GitHub's runner.
name: NPU bench

on:
  push:
    branches: [main] # your default branch
  pull_request:
  workflow_dispatch:
    inputs:
      accept:
        description: Accept this run's metrics as the branch's new level
        type: boolean

permissions:
  contents: read

jobs:
  bench:
    # A fork's code must not run on your bench.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, npu-bench]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # the gate looks for the nearest ancestor that has a good run

      - name: Install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install -r requirements.txt
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      # A checkout clears the work folder, so the history lives outside it.
      - name: Attach the history
        run: |
          mkdir -p .hil "$HOME/npu-hil/$GITHUB_REPOSITORY"
          ln -sf "$HOME/npu-hil/$GITHUB_REPOSITORY/history.sqlite" .hil/history.sqlite

      - name: Test
        env:
          GATE: ${{ !inputs.accept && format('--hil-against-branch={0}', github.event.repository.default_branch) || '' }}
        run: pytest --lg-env boards.yaml $GATE --hil-label "job=$GITHUB_RUN_ID"

      # Naming the commit keeps an older run out of the summary if this one never started.
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          hil export --format markdown --run "$GITHUB_SHA" >> "$GITHUB_STEP_SUMMARY"
          hil dashboard --out site

      - name: Keep the dashboard, with its reproducers
        id: site
        if: ${{ !cancelled() }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: site
    outputs:
      site: ${{ steps.site.outcome }}

  # Reproducers hold weights and inputs. Leave this job out if your Pages site may not show them.
  publish:
    needs: bench
    if: ${{ !cancelled() && needs.bench.outputs.site == 'success' && github.ref_name == github.event.repository.default_branch }}
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v5
