# Open a pull request, only when the run is Verified.
# Agents work in a job whose token cannot write. The job that can write runs none of their code.
name: Propose a fix
on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  loop:
    runs-on: ubuntu-latest
    outputs:
      changed: ${{ steps.patch.outputs.changed }}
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
      - id: patch
        if: steps.loop.outputs.verified == 'true'
        env:
          REPORTS: ${{ steps.loop.outputs.reports }}
        run: |
          git add --all
          git diff --cached --binary "$GITHUB_SHA" > "$REPORTS/fix.patch"
          if [ -s "$REPORTS/fix.patch" ]; then echo "changed=true" >> "$GITHUB_OUTPUT"; fi
      - if: always() && steps.loop.outputs.reports
        uses: actions/upload-artifact@v4
        with:
          name: loopctl-reports
          path: ${{ steps.loop.outputs.reports }}

  propose:
    needs: loop
    if: needs.loop.outputs.changed == 'true'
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
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          branch="loopctl/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          git switch --create "$branch"
          git apply --index "$RUNNER_TEMP/reports/fix.patch"
          git -c user.name=loopctl -c user.email=loopctl@example.invalid \
            commit --message "Apply a verified fix"
          git push origin "$branch"
          gh pr create --base "$GITHUB_REF_NAME" --head "$branch" --title "Apply a verified fix" \
            --body "Reports: $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
