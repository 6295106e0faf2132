name: gpuprobe
description: Will this build load and run on those machines? Annotates what will fail, and why.

inputs:
  paths:
    description: What to check, one a line. A path, a glob, an image's archive, or docker://REFERENCE.
    required: true
  hosts:
    description: Host profiles or folders of them, one a line. Without any, the runner is the host.
    default: ""
  baseline:
    description: A file of accepted findings, from `gpuprobe check --write-baseline`.
    default: ""
  strict:
    description: With "true", warnings fail too.
    default: "false"
  args:
    description: More flags of `gpuprobe check`. Quotes group words; nothing is expanded.
    default: ""
  sarif:
    description: A file to write SARIF to as well.
    default: ""
  install-with:
    description: The Python, 3.11 or newer, that runs gpuprobe. Nothing is installed into it.
    default: python3

outputs:
  verdict:
    description: pass, fail or unchecked.
    value: ${{ steps.check.outputs.verdict }}

runs:
  using: composite
  steps:
    - name: Install gpuprobe
      shell: bash
      env:
        INSTALL_WITH: ${{ inputs.install-with }}
      run: |
        "$INSTALL_WITH" -I -m venv "$RUNNER_TEMP/gpuprobe"
        "$RUNNER_TEMP/gpuprobe/bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[registry]"

    # Inputs come in as variables: pasted into the script, they would be code.
    - name: Check
      id: check
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        HOSTS: ${{ inputs.hosts }}
        BASELINE: ${{ inputs.baseline }}
        STRICT: ${{ inputs.strict }}
        ARGS: ${{ inputs.args }}
        SARIF: ${{ inputs.sarif }}
      run: |
        flags=()
        paths=()
        if [[ $ARGS == *[![:space:]]* ]]; then
          xargs printf '%s\n' <<<"$ARGS" >"$RUNNER_TEMP/gpuprobe-args" || exit 2
          mapfile -t flags <"$RUNNER_TEMP/gpuprobe-args"
        fi
        while read -r host; do
          if [[ $host ]]; then flags+=("--host=$host"); fi
        done <<<"$HOSTS"
        if [[ $BASELINE ]]; then flags+=("--baseline=$BASELINE"); fi
        case ${STRICT,,} in
          true) flags+=(--strict) ;;
          false | "") ;;
          *) echo "::error::gpuprobe: strict must be true or false"; exit 2 ;;
        esac
        while read -r path; do
          if [[ $path && ! -e $path ]] && compgen -G "$path" >/dev/null; then
            mapfile -t -O "${#paths[@]}" paths < <(compgen -G "$path" | sort)
          elif [[ $path ]]; then
            paths+=("$path")
          fi
        done <<<"$PATHS"

        # One run writes every format: an image is fetched and unpacked only once.
        summary=$RUNNER_TEMP/gpuprobe-summary.md
        : >"$summary"
        flags+=(--format=github --output=- "--also-write=markdown=$summary")
        if [[ $SARIF ]]; then flags+=("--also-write=sarif=$SARIF"); fi
        status=0
        "$RUNNER_TEMP/gpuprobe/bin/python" -I -m gpuprobe check "${flags[@]}" -- "${paths[@]}" || status=$?
        cat "$summary" >>"$GITHUB_STEP_SUMMARY"
        verdicts=(pass fail)
        echo "verdict=${verdicts[status]:-unchecked}" >>"$GITHUB_OUTPUT"
        exit "$status"
