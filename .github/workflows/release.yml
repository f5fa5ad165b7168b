# Gathers, attests and publishes what build.yml made earlier in the same workflow run. See docs/release.md.
name: Release

on:
  workflow_call:
    inputs:
      name:
        description: The `name` that build.yml was given.
        type: string
        default: rocm
      runner:
        description: The label of a Linux runner. It needs room for all artifacts twice.
        type: string
        default: ubuntu-latest
      version:
        description: "`nightly`, `stable`, or a candidate such as `rc1`. If empty, the versions stay as they were built."
        type: string
        default: ""
      pages-branch:
        description: The branch that GitHub Pages serves. If empty, the indexes are only in the artifact.
        type: string
        default: ""
      pages-repository:
        description: The repository of that branch.
        type: string
        default: ${{ github.repository }}
      url:
        description: Where the indexes are served. With `pages-branch`, by default the repository's github.io address.
        type: string
        default: ""
      keep-nightlies:
        description: How many nightlies each index on that branch keeps.
        type: number
        default: 30
    secrets:
      pages-token:
        description: With `pages-branch`, a token that may push to it.
        required: false

permissions: {}

env:
  BRANCH: ${{ inputs.pages-branch }}
  REPOSITORY: ${{ inputs.pages-repository }}

defaults:
  run:
    shell: bash

jobs:
  release:
    name: Release
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 120
    permissions:
      id-token: write # the signing certificate
      attestations: write # to store the attestation
    steps:
      - name: Refuse to sign what was not pushed
        if: ${{ !contains(fromJSON('["push", "release", "schedule", "workflow_dispatch"]'), github.event_name) }}
        run: |
          echo "::error::A release is not made on $GITHUB_EVENT_NAME."
          exit 1
      - uses: $/.github/actions/install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: ${{ inputs.name }}.run
          path: ${{ runner.temp }}/received
      - name: Fetch the published indexes
        if: ${{ inputs.pages-branch != '' }}
        env:
          TOKEN: ${{ secrets.pages-token }}
        run: |
          if [ -z "$TOKEN" ]; then
            echo "::error::pages-branch needs the secret pages-token."
            exit 1
          fi
          git init --quiet "$RUNNER_TEMP/pages"
          cd "$RUNNER_TEMP/pages"
          git remote add origin "$GITHUB_SERVER_URL/$REPOSITORY"
          # The helper reads the token from the step that runs git, so it is never on disk.
          # shellcheck disable=SC2016
          git config credential.helper '!f() { echo username=x-access-token; echo "password=$TOKEN"; }; f'
          head=$(git ls-remote origin "refs/heads/$BRANCH")
          if [ -n "$head" ]; then
            git fetch --quiet --depth 1 origin "refs/heads/$BRANCH"
            git checkout --quiet --detach FETCH_HEAD
          fi
      - name: Gate and gather
        env:
          VERSION: ${{ inputs.version }}
          URL: ${{ inputs.url }}
          KEEP: ${{ inputs.keep-nightlies }}
        run: |
          flags=(--out "$RUNNER_TEMP/release")
          case "$VERSION" in
            "") ;;
            nightly | stable) flags+=("--$VERSION") ;;
            rc*) flags+=("--candidate=${VERSION#rc}") ;;
            *) echo "::error::The input 'version' must be nightly, stable, or a candidate such as rc1."; exit 1 ;;
          esac
          if [ -n "$BRANCH" ]; then
            flags+=(--index "$RUNNER_TEMP/pages" "--keep-nightlies=$KEEP")
            host="${REPOSITORY%/*}.github.io" project="${REPOSITORY#*/}"
            if [ "${host,,}" = "${project,,}" ]; then project=""; fi
            URL="${URL:-https://${host,,}/$project}"
          fi
          if [ -n "$URL" ]; then flags+=("--url=$URL"); fi
          rocm-pipeline transfer unpack "$RUNNER_TEMP/received" --as-one --out "$RUNNER_TEMP/run"
          rm -r "${RUNNER_TEMP:?}/received"
          rocm-pipeline release "$RUNNER_TEMP/run" "${flags[@]}"
          head -c 1000000 "$RUNNER_TEMP/release/NOTES.md" >> "$GITHUB_STEP_SUMMARY"
          # An attestation holds at most 1,024 subjects. SHA256SUMS vouches for the copied inputs and the indexes.
          cd "$RUNNER_TEMP/release"
          { grep -vE '^[0-9a-f]*  (inputs|whl)/' SHA256SUMS; sha256sum SHA256SUMS; } > ../subjects.txt
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with:
          subject-checksums: ${{ runner.temp }}/subjects.txt
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: ${{ inputs.name }}.release
          path: ${{ runner.temp }}/release
          include-hidden-files: true
          compression-level: 1
          overwrite: true
      - name: Publish the indexes
        if: ${{ inputs.pages-branch != '' }}
        env:
          TOKEN: ${{ secrets.pages-token }}
        run: |
          cd "$RUNNER_TEMP/pages"
          rm -f .rocm-pipeline.lock
          touch .nojekyll
          git add --all --force
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name=rocm-pipeline -c user.email=rocm-pipeline@users.noreply.github.com \
            commit --quiet -m "Release run $GITHUB_RUN_ID of $GITHUB_REPOSITORY"
          # If another release came first, this push fails and changes nothing.
          git push --quiet origin "HEAD:refs/heads/$BRANCH"
