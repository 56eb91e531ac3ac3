# Run a loop on demand. The job fails unless the run is Verified, and keeps the reports.
name: Run a loop
on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  loop:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # Install here whatever the loop's check needs.
      - id: loop
        uses: OWNER/loopctl@main
        with:
          loop: loops/job.yaml
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: always() && steps.loop.outputs.reports
        uses: actions/upload-artifact@v4
        with:
          name: loopctl-reports
          path: ${{ steps.loop.outputs.reports }}
