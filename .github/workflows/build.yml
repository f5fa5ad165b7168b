# Builds a matrix on many runners, tests it on others, and merges and gates the result. See docs/actions.md.
name: Build a matrix

on:
  workflow_call:
    inputs:
      matrix:
        description: A file in the calling repository, or the name of a shipped matrix.
        type: string
        default: default
      arguments:
        description: More for `build`, such as `--source audio=.`, divided by blanks or line ends.
        type: string
        default: ""
      baseline:
        description: last-good, unpatched or none.
        type: string
        default: last-good
      baseline-workflow:
        description: The file name of the workflow whose last good run is the baseline. By default, the caller's.
        type: string
        default: ""
      baseline-branch:
        description: By default, a pull request's target, a tag's default branch, or else the workflow's own branch.
        type: string
        default: ""
      reuse:
        description: Take the components whose inputs are the same from the branch's last good run.
        type: boolean
        default: true
      history:
        description: Keep the branch's history, and mark each failure as new, already failing or flaky.
        type: boolean
        default: true
      comment:
        description: "Comment on the pull request. It needs `pull-requests: write`; without that, it writes a summary."
        type: boolean
        default: true
      name:
        description: Starts the name of each artifact. Two calls in one workflow need different ones.
        type: string
        default: rocm
      ref:
        description: The commit of the calling repository to build. By default, the event's.
        type: string
        default: ""
      report-runner:
        description: The label of the Linux runner that merges. It needs room for all artifacts twice.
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
    outputs:
      verdict:
        description: passed, failed or incomplete.
        value: ${{ jobs.report.outputs.verdict }}

# Each job but the last names its own permissions. A `permissions` key here would take the caller's from that one.

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # the last good run and the history
    outputs:
      build: ${{ steps.plan.outputs.build }}
      test-1: ${{ steps.plan.outputs.test-1 }}
      test-2: ${{ steps.plan.outputs.test-2 }}
      test-3: ${{ steps.plan.outputs.test-3 }}
      reusable: ${{ steps.reusable.outputs.name }}
      last-good: ${{ steps.last-good.outputs.name }}
      history: ${{ steps.history.outputs.name }}
    steps:
      - name: Refuse events that give secrets to a fork's code
        if: ${{ !contains(fromJSON('["push", "pull_request", "merge_group", "release", "schedule", "workflow_dispatch"]'), github.event_name) }}
        run: |
          echo "::error::On $GITHUB_EVENT_NAME, a fork's code could run with secrets. Call this from pull_request."
          exit 1
      - &checkout
        uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        env:
          GIT_CONFIG_PARAMETERS: "'core.autocrlf=false' 'core.eol=lf'" # or Windows would build other inputs than Linux
        with:
          ref: ${{ inputs.ref }}
          submodules: recursive
          persist-credentials: false
      - &install
        uses: $/.github/actions/install
      - id: plan
        name: List the jobs
        env:
          MATRIX: ${{ inputs.matrix }}
        run: rocm-pipeline plan --github -- "$MATRIX"

      # Fetched once, so that all jobs have the same baseline and none that runs the project's code has a token.
      - id: last-good
        name: Fetch the last good run
        if: inputs.baseline == 'last-good'
        env: &branch
          GITHUB_TOKEN: ${{ github.token }}
          NAME: ${{ inputs.name }}
          WORKFLOW: ${{ inputs.baseline-workflow }}
          BRANCH: ${{ inputs.baseline-branch || github.ref_type == 'tag' && github.event.repository.default_branch || '' }}
        run: |
          rocm-pipeline transfer last-good "$NAME.record" --workflow="$WORKFLOW" --branch="$BRANCH" \
            --out "$RUNNER_TEMP/last-good" || {
            [ $? = 4 ] && echo "::warning::There is no last good run, so the matrix's own baseline is used."
          }
      - if: steps.last-good.outputs.name != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.baseline
          path: ${{ runner.temp }}/last-good
          overwrite: true
          retention-days: 7
      - id: reusable
        name: Fetch the last good run's artifacts
        if: inputs.reuse
        env: *branch
        run: |
          rocm-pipeline transfer last-good "$NAME.run" --workflow="$WORKFLOW" --branch="$BRANCH" \
            --out "$RUNNER_TEMP/reusable" || [ $? = 4 ] || echo "::warning::No earlier run could be fetched to reuse."
      - if: steps.reusable.outputs.name != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.reusable
          path: ${{ runner.temp }}/reusable
          compression-level: 1
          overwrite: true
          retention-days: 7
      - &history
        id: history
        name: Fetch the history
        if: inputs.history
        continue-on-error: true # without it, failures only lack their marks
        env: *branch
        run: |
          rocm-pipeline transfer history "$NAME.history" --workflow="$WORKFLOW" --branch="$BRANCH" \
            --out "$RUNNER_TEMP/history" || [ $? = 4 ]
      - if: steps.history.outputs.name != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.history-for-jobs
          path: ${{ runner.temp }}/history
          overwrite: true
          retention-days: 7

  build:
    name: Build ${{ matrix.job.name }}
    needs: plan
    runs-on: ${{ matrix.job.runner }}
    timeout-minutes: 1440 # each step has the matrix's own limit
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.build) }}
    steps:
      - *checkout
      - *install
      - if: needs.plan.outputs.last-good != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.baseline
          path: ${{ runner.temp }}/received
      - if: needs.plan.outputs.reusable != ''
        continue-on-error: true
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.reusable
          path: ${{ runner.temp }}/reusable
      - &receive-history
        if: needs.plan.outputs.history != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.history-for-jobs
          path: ${{ runner.temp }}/history
      - &login
        name: Log in to the registry
        if: inputs.registry != ''
        env:
          REGISTRY: ${{ inputs.registry }}
          REGISTRY_USER: ${{ inputs.registry-user }}
          PASSWORD: ${{ secrets.registry-password }}
        run: | # the runner empties RUNNER_TEMP after each job, and a fork's pull request has no password
          [ -n "$PASSWORD" ] || exit 0
          contexts=${DOCKER_CONFIG:-$HOME/.docker}/contexts
          if [ -d "$contexts" ]; then # the context chooses the engine, and a new DOCKER_CONFIG would lose it
            mkdir -p "$RUNNER_TEMP/docker"
            cp -R "$contexts" "$RUNNER_TEMP/docker/"
            docker --config "$RUNNER_TEMP/docker" context use "$(docker context show)"
          fi
          docker --config "$RUNNER_TEMP/docker" \
            login --username "$REGISTRY_USER" --password-stdin "$REGISTRY" <<< "$PASSWORD"
      - name: Build
        env:
          MATRIX: ${{ inputs.matrix }}
          ARGUMENTS: ${{ join(matrix.job.commands, ' ') }} ${{ inputs.arguments }}
          BASELINE: ${{ inputs.baseline }}
          LAST_GOOD: ${{ needs.plan.outputs.last-good }}
          REUSABLE: ${{ needs.plan.outputs.reusable }}
          BUILD_ENV: ${{ secrets.build-env }}
        run: |
          read -r -d '' -a words <<< "$ARGUMENTS" || true
          if [ -n "$LAST_GOOD" ]; then
            rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --out "$RUNNER_TEMP/baselines"
            words+=(--baseline "$RUNNER_TEMP/baselines/$LAST_GOOD")
          elif [ "$BASELINE" != last-good ]; then
            words+=(--baseline "$BASELINE")
          fi
          if [ -n "$REUSABLE" ]; then # a run that cannot be unpacked becomes a note of the build
            rocm-pipeline transfer unpack "$RUNNER_TEMP/reusable" --out "$RUNNER_TEMP/earlier" || true
            words+=(--reuse "$RUNNER_TEMP/earlier/$REUSABLE")
          fi
          [ ! -e "$RUNNER_TEMP/history/history.db" ] || words+=(--history "$RUNNER_TEMP/history/history.db")
          while read -r line; do
            line=${line%$'\r'}
            [ -n "$line" ] || continue
            if [[ ! $line =~ ^[A-Za-z_][A-Za-z0-9_]*= ]]; then
              echo "::error::Each line of the secret build-env must be NAME=VALUE."
              exit 2
            fi
            export "${line?}"
          done <<< "$BUILD_ENV"
          [ ! -d "$RUNNER_TEMP/docker" ] || export DOCKER_CONFIG="$RUNNER_TEMP/docker"
          unset BUILD_ENV GITHUB_STEP_SUMMARY # the summary is the last job's, and so is judging what is incomplete
          rocm-pipeline build "${words[@]}" --out "$RUNNER_TEMP/run" -- "$MATRIX" || { status=$?; [ $status = 4 ] || exit $status; }
      - id: pack
        name: Pack the run
        if: ${{ !cancelled() }}
        env:
          GIVES: ${{ matrix.job.gives }}
        run: rocm-pipeline transfer pack "$RUNNER_TEMP/run" "$RUNNER_TEMP/sent/$GIVES.tar"
      - &send
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.job.${{ matrix.job.gives }}
          path: ${{ runner.temp }}/sent
          compression-level: 1
          overwrite: true
          retention-days: 7

  # Three rounds, since a suite may wait for another that is split over jobs. One cell's failure stops no other.
  test-1:
    name: Test ${{ matrix.job.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.test-1 != '[]' }}
    runs-on: ${{ matrix.job.runner }}
    timeout-minutes: 1440
    permissions:
      contents: read # to install from a private repository
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.test-1) }}
    steps: &test
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.job.${{ matrix.job.takes }}
          path: ${{ runner.temp }}/received
          merge-multiple: true
      - *receive-history
      - *login
      - name: Test
        env:
          COMMANDS: ${{ join(matrix.job.commands, ';') }}
        run: |
          rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --as-one --out "$RUNNER_TEMP/run"
          [ ! -d "$RUNNER_TEMP/docker" ] || export DOCKER_CONFIG="$RUNNER_TEMP/docker"
          unset GITHUB_STEP_SUMMARY
          IFS=';' read -r -a commands <<< "$COMMANDS"
          worst=0
          for command in "${commands[@]}"; do
            read -r -a words <<< "$command"
            rocm-pipeline test "$RUNNER_TEMP/run" "${words[@]}" || { status=$?; [ $status = 4 ] || worst=$((status > worst ? status : worst)); }
          done
          if [ $worst = 1 ] && [ -e "$RUNNER_TEMP/history/history.db" ]; then # the matrix may excuse these failures
            GITHUB_ACTIONS=false rocm-pipeline report "$RUNNER_TEMP/run" --out "$RUNNER_TEMP/judged" \
              --history "$RUNNER_TEMP/history/history.db" || { status=$?; [ $status = 4 ] || exit $status; }
            exit 0
          fi
          exit $worst
      - id: pack
        name: Pack the results
        if: ${{ !cancelled() }}
        env:
          GIVES: ${{ matrix.job.gives }}
        run: rocm-pipeline transfer pack "$RUNNER_TEMP/run" "$RUNNER_TEMP/sent/$GIVES.tar" --no-artifacts
      - *send

  test-2:
    name: Test ${{ matrix.job.name }}
    needs: [plan, build, test-1]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.test-2 != '[]' }}
    runs-on: ${{ matrix.job.runner }}
    timeout-minutes: 1440
    permissions:
      contents: read # to install from a private repository
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.test-2) }}
    steps: *test

  test-3:
    name: Test ${{ matrix.job.name }}
    needs: [plan, build, test-1, test-2]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.test-3 != '[]' }}
    runs-on: ${{ matrix.job.runner }}
    timeout-minutes: 1440
    permissions:
      contents: read # to install from a private repository
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.plan.outputs.test-3) }}
    steps: *test

  # It runs whatever came before, since GitHub counts a required check that was skipped as passed.
  report:
    name: Gate
    needs: [plan, build, test-1, test-2, test-3]
    if: always()
    runs-on: ${{ inputs.report-runner }}
    timeout-minutes: 120
    permissions:
      contents: read
      actions: read # the history
    outputs:
      verdict: ${{ steps.report.outputs.verdict }}
    steps:
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.job.*
          path: ${{ runner.temp }}/received
          merge-multiple: true
      # Fetched again, since another run of the branch may have ended while this one was building.
      - *history
      - id: report
        name: Merge and gate
        run: |
          rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --out "$RUNNER_TEMP/jobs"
          rm -r "${RUNNER_TEMP:?}/received"
          words=()
          [ ! -e "$RUNNER_TEMP/history/history.db" ] || words=(--history "$RUNNER_TEMP/history/history.db")
          rocm-pipeline report "$RUNNER_TEMP/jobs" --out "$RUNNER_TEMP/run" --gate "${words[@]}"
      # Only the branch's own runs write. After a failed fetch nothing is written, or a new history would hide the old.
      - id: add
        name: Add the run to the history
        if: >-
          ${{ !cancelled() && steps.report.outputs.verdict != '' && steps.history.outcome == 'success'
          && contains(fromJSON('["push", "schedule", "workflow_dispatch"]'), github.event_name) && github.ref_type != 'tag'
          && inputs.ref == '' && inputs.baseline-workflow == '' && inputs.baseline-branch == '' }}
        env: *branch
        run: |
          mkdir -p "$RUNNER_TEMP/history" && cd "$RUNNER_TEMP/history"
          rocm-pipeline history add history.db "$RUNNER_TEMP/run" --name "run-$GITHUB_RUN_ID"
          rocm-pipeline history recover history.db -- "$NAME" || echo "::warning::Runs that overlapped may be missing from the history."
          rocm-pipeline history prune history.db --keep 200
          rocm-pipeline history show history.db --html history.html
          tar -cf "$RUNNER_TEMP/history.tar" history.db history.html
      - name: Keep the history
        if: ${{ !cancelled() && steps.add.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.history
          path: ${{ runner.temp }}/history.tar
          overwrite: true
      - id: pack
        name: Pack the run
        if: ${{ !cancelled() && steps.report.outputs.verdict != '' }}
        run: |
          rm -r "${RUNNER_TEMP:?}/jobs"
          rocm-pipeline transfer pack "$RUNNER_TEMP/run" "$RUNNER_TEMP/record.tar" --no-artifacts
          rocm-pipeline transfer pack "$RUNNER_TEMP/run" "$RUNNER_TEMP/run.tar"
      - name: Keep the report
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.report
          path: ${{ runner.temp }}/run/report.*
          overwrite: true
      - name: Keep the record, for baselines and preflight
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.record
          path: ${{ runner.temp }}/record.tar
          overwrite: true
      - name: Keep the run with its artifacts, for a release and for reuse
        if: ${{ !cancelled() && steps.pack.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.run
          path: ${{ runner.temp }}/run.tar
          compression-level: 1
          overwrite: true
          retention-days: 14

  # It runs none of the project's code. It names no permissions, so it has the caller's: asking for
  # `pull-requests: write` here would stop the whole workflow for a caller that does not grant it.
  comment: # zizmor: ignore[excessive-permissions]
    name: Comment
    needs: report
    if: ${{ !cancelled() && inputs.comment && github.event.pull_request.number && needs.report.outputs.verdict != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.record
          path: ${{ runner.temp }}/received
      - name: Write or update the comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NAME: ${{ inputs.name }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --as-one --out "$RUNNER_TEMP/run"
          rocm-pipeline comment "$RUNNER_TEMP/run" --pull-request "$NUMBER" --commit "$COMMIT" \
            --name="$GITHUB_WORKFLOW $NAME" || echo "::warning::The comment could not be written."
