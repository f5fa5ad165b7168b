# Moves a matrix's pins, builds them, and opens a pull request with the report. See docs/actions.md.
name: Move the pins

on:
  workflow_call:
    inputs:
      matrix:
        description: A file in the calling repository.
        type: string
        required: true
      baseline-workflow:
        description: The file name of the workflow that builds this branch. It must not be the caller.
        type: string
        required: true
      name:
        description: The `name` that it gives to build.yml.
        type: string
        default: rocm
      report-runner:
        description: As for build.yml.
        type: string
        default: ubuntu-latest
      registry:
        description: The host to log in to, for the images of toolchains.
        type: string
        default: ""
      registry-user:
        type: string
        default: ${{ github.actor }}
    secrets:
      build-env:
        description: NAME=VALUE lines, for the variables that the matrix names under `pass_env`.
      registry-password:
        description: For `registry`.

permissions: {}

defaults:
  run:
    shell: bash

env:
  BRANCH: rocm-pipeline/pins-${{ inputs.name }}-${{ github.ref_name }}

jobs:
  # The two jobs that may write run none of the code that the new pins name.
  move:
    name: Move
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write # the pull request's branch
    outputs:
      commit: ${{ steps.move.outputs.commit }}
    steps:
      - uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        with:
          persist-credentials: false
      - uses: $/.github/actions/install
      - id: move
        name: Move the pins, and push them
        env:
          GH_TOKEN: ${{ github.token }}
          MATRIX: ${{ inputs.matrix }}
        run: |
          git worktree add --quiet --detach "$RUNNER_TEMP/before"
          rocm-pipeline pins update -- "$MATRIX"
          if git diff --quiet; then exit 0; fi
          rocm-pipeline pins diff -- "$RUNNER_TEMP/before/$MATRIX" "$MATRIX" > "$RUNNER_TEMP/pins.txt" || [ $? = 4 ]
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --quiet --all --message "Move the pins of $MATRIX"
          git -c credential.helper= -c 'credential.helper=!gh auth git-credential' \
            push --force origin "HEAD:refs/heads/$BRANCH"
          echo "commit=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"
      - if: steps.move.outputs.commit != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.pins
          path: ${{ runner.temp }}/pins.txt
          overwrite: true

  build:
    name: Build
    needs: move
    if: needs.move.outputs.commit != ''
    uses: ./.github/workflows/build.yml
    permissions:
      contents: read
      actions: read # the last good run
    with:
      matrix: ${{ inputs.matrix }}
      ref: ${{ needs.move.outputs.commit }}
      name: ${{ inputs.name }}
      baseline-workflow: ${{ inputs.baseline-workflow }}
      report-runner: ${{ inputs.report-runner }}
      registry: ${{ inputs.registry }}
      registry-user: ${{ inputs.registry-user }}
    secrets:
      build-env: ${{ secrets.build-env }}
      registry-password: ${{ secrets.registry-password }}

  propose:
    name: Open the pull request
    needs: [move, build]
    if: ${{ !cancelled() && needs.move.outputs.commit != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write # to open or update it
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.{pins,report}
          path: ${{ runner.temp }}/received
          merge-multiple: true
      - name: Open or update it
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          TITLE: "Move the pins of ${{ inputs.matrix }}: ${{ needs.build.result == 'success' && 'passed' || 'did not pass' }}"
        run: |
          cd "$RUNNER_TEMP/received"
          # GitHub takes 65,536 characters. Indenting makes the subjects of commits code, and so only text.
          within() { LC_ALL=C awk -v most="$1" '(size += length + 1) > most { print "\nCut here for size."; exit } 1' "$2"; }
          sed 's/^/    /' pins.txt > indented.txt
          {
            echo "[The run]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID) has the whole report."
            printf '\n<details><summary>Pins and commits</summary>\n\n'
            within 15000 indented.txt
            printf '\n</details>\n\n'
            if [ -e report.md ]; then within 45000 report.md; else echo "No job got as far as a report."; fi
          } > body.md
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" --title "$TITLE" --body-file body.md
          else
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" --title "$TITLE" --body-file body.md
          fi
