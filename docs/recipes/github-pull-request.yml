# Open a pull request, only when the run is Verified.
# Agents work in a job whose token cannot write. The job that can write runs none of their code.
name: Propose a fix
on:
  workflow_dispatch:
    inputs:
      issue:
        description: The number of an issue to work on, if any

permissions:
  contents: read
  issues: read

jobs:
  loop:
    runs-on: ubuntu-latest
    outputs:
      saved: ${{ steps.loop.outputs.saved }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Install here whatever the loop's check needs.
      - id: loop
        uses: OWNER/loopctl@main
        with:
          loop: loops/job.yaml
          issue: ${{ inputs.issue }}
          pr: save
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
      - if: always() && steps.loop.outputs.reports
        uses: actions/upload-artifact@v4
        with:
          name: loopctl-reports
          path: ${{ steps.loop.outputs.reports }}

  propose:
    needs: loop
    if: needs.loop.outputs.saved == 'true'
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: loopctl-reports
          path: ${{ runner.temp }}/reports
      - uses: OWNER/loopctl@main
        with:
          install-only: "true"
      - env:
          GH_TOKEN: ${{ github.token }}
        run: loopctl propose --from "$RUNNER_TEMP/reports/proposal"
