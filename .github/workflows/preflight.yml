# Says whether a pull request will compile and link, from the last good run of its target. See docs/actions.md.
name: Preflight

on:
  workflow_call:
    inputs:
      matrix:
        description: A file in the calling repository, or the name of a shipped matrix.
        type: string
        default: default
      arguments:
        description: More for `preflight`, such as `--source audio=.`, divided by blanks or line ends.
        type: string
        default: ""
      baseline-workflow:
        description: The file name of the workflow that builds the target branch. By default, the caller's.
        type: string
        default: ""
      name:
        description: The `name` that it gives to build.yml.
        type: string
        default: rocm
      runner:
        description: The label of a Linux runner.
        type: string
        default: ubuntu-latest
      shards:
        description: How many runners share the stale objects, from 1 to 256. Each has the whole `--budget`.
        type: number
        default: 1
      allow-incomplete:
        description: Pass, with a warning, when preflight cannot tell.
        type: boolean
        default: false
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

jobs:
  # Apart from the other jobs, so that the pull request's code never shares a runner with a token for the API.
  inventory:
    name: Fetch the inventory
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read # to install from a private repository
      actions: read # the last good run
    outputs:
      name: ${{ steps.last-good.outputs.name }}
      shards: ${{ steps.shards.outputs.list }}
    steps:
      - id: shards
        name: List the shards
        env:
          SHARDS: ${{ inputs.shards }}
        run: |
          if [[ ! $SHARDS =~ ^[1-9][0-9]{0,2}$ ]] || [ "$SHARDS" -gt 256 ]; then
            echo "::error::The input shards must be a whole number from 1 to 256."
            exit 2
          fi
          echo "list=[$(seq -s, "$SHARDS")]" >> "$GITHUB_OUTPUT"
      - uses: $/.github/actions/install
      - id: last-good
        name: Fetch the last good run
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NAME: ${{ inputs.name }}
          WORKFLOW: ${{ inputs.baseline-workflow }}
        run: |
          rocm-pipeline transfer last-good "$NAME.record" --workflow="$WORKFLOW" --out "$RUNNER_TEMP/last-good" ||
            [ $? = 4 ]
      - if: steps.last-good.outputs.name != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.inventory
          path: ${{ runner.temp }}/last-good
          overwrite: true
          retention-days: 30 # as long as GitHub allows a re-run

  shard:
    name: Shard ${{ matrix.job }}
    needs: inventory
    if: needs.inventory.outputs.name != '' && needs.inventory.outputs.shards != '[1]'
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.inventory.outputs.shards) }}
    steps:
      - &checkout
        uses: actions/checkout@df4cb1c069e1874edd31b4311f1884172cec0e10 # v6.0.3
        env:
          GIT_CONFIG_PARAMETERS: "'core.autocrlf=false' 'core.eol=lf'" # or Windows would build other inputs than Linux
        with:
          persist-credentials: false
          submodules: recursive
      - &install
        uses: $/.github/actions/install
      - &receive
        if: needs.inventory.outputs.name != ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.inventory
          path: ${{ runner.temp }}/received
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
      - name: Compile this shard's part
        env:
          MATRIX: ${{ inputs.matrix }}
          ARGUMENTS: ${{ inputs.arguments }}
          BUILD_ENV: ${{ secrets.build-env }}
          LAST_GOOD: ${{ needs.inventory.outputs.name }}
          SHARD: ${{ matrix.job }}
          SHARDS: ${{ inputs.shards }}
        run: | # the verdict, the summary and the annotations are the last job's
          read -r -d '' -a words <<< "$ARGUMENTS" || true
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
          unset BUILD_ENV
          rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --out "$RUNNER_TEMP/runs"
          env -u GITHUB_ACTIONS rocm-pipeline preflight "${words[@]}" --inventory "$RUNNER_TEMP/runs/$LAST_GOOD" \
            --shard "$SHARD/$SHARDS" --out "$RUNNER_TEMP/sent/$SHARD" -- "$MATRIX" ||
            { status=$?; [ $status = 1 ] || [ $status = 4 ] || exit $status; }
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.shard.${{ matrix.job }}
          path: ${{ runner.temp }}/sent
          overwrite: true
          retention-days: 7

  preflight:
    name: Preflight
    needs: [inventory, shard]
    if: ${{ !cancelled() }} # GitHub counts a required check that was skipped as passed
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - *checkout
      - *install
      - *receive
      - if: needs.shard.result != 'skipped'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.name }}.shard.*
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - *login
      - name: Preflight
        env:
          MATRIX: ${{ inputs.matrix }}
          ARGUMENTS: ${{ inputs.arguments }}
          BUILD_ENV: ${{ secrets.build-env }}
          LAST_GOOD: ${{ needs.inventory.outputs.name }}
          PLANNED: ${{ needs.inventory.outputs.shards }}
          ALLOW_INCOMPLETE: ${{ inputs.allow-incomplete }}
        run: |
          [ -n "$PLANNED" ] || { echo "::error::The first job did not list the shards; its log says why."; exit 2; }
          read -r -d '' -a words <<< "$ARGUMENTS" || true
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
          unset BUILD_ENV
          if compgen -G "$RUNNER_TEMP/shards/*/preflight.json" > /dev/null; then
            merge=(rocm-pipeline report "$RUNNER_TEMP/shards" --out "$RUNNER_TEMP/merged")
            status=0
            env -u GITHUB_ACTIONS "${merge[@]}" > /dev/null || status=$?
            # Only a merged verdict that is certain is published. Otherwise this job links the shards' objects.
            [ $status -gt 1 ] || exec "${merge[@]}"
            words+=(--from-shards "$RUNNER_TEMP/shards")
          fi
          status=0
          if [ -n "$LAST_GOOD" ]; then
            rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --out "$RUNNER_TEMP/runs"
            rocm-pipeline preflight "${words[@]}" --inventory "$RUNNER_TEMP/runs/$LAST_GOOD" -- "$MATRIX" || status=$?
          else
            echo "There is no good run of the target branch to take the inventory from."
            status=4
          fi
          if [ $status = 4 ] && [ "$ALLOW_INCOMPLETE" = true ]; then
            echo "::warning::Preflight could not tell. Only a build will."
          else
            exit $status
          fi
