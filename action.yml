name: pytest on s390x
description: Run a project's tests big-endian under emulation, with the images cached.

inputs:
  endian:
    description: both, big or native. Verdicts and same_bytes need both.
    default: both
  args:
    description: More arguments for `endian test`. Quotes group words; nothing is expanded.
    default: ""
  image:
    description: The guest's Debian suite. Empty leaves it to the project's settings.
    default: ""
  backend:
    description: How to enter the guest. Empty leaves it to the project's settings.
    default: ""
  python:
    description: >-
      The interpreter or environment that has the project installed.
      Empty means the active environment, then the nearest .venv, then the python on PATH.
    default: ""
  working-directory:
    description: Where to run the tests.
    default: .
  install:
    description: >-
      Install this revision of endian, in an environment of its own.
      Set to false if the project's environment has it already, or if it is on PATH.
    default: "true"
  cache:
    description: Keep downloads and compiled code between runs.
    default: "true"

outputs:
  cache-hit:
    description: Whether an earlier run's cache was restored.
    value: ${{ steps.restore.outputs.cache-matched-key != '' }}

# Inputs reach the scripts as variables, never as script text.
runs:
  using: composite
  steps:
    - name: Install endian
      id: install
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        input_install: ${{ inputs.install }}
        input_python: ${{ inputs.python }}
      run: |
        found() { printf 'endian=%s\npython=%s\n' "$1" "$2" >> "$GITHUB_OUTPUT"; exit; }
        if [[ ${input_install,,} != true ]]; then
          python=$(command -v "${input_python:-python}" || true)
          for endian in "$input_python/bin/endian" "${python%/*}/endian" .venv/bin/endian endian; do
            if command -v "$endian" >/dev/null; then found "$endian" python3; fi
          done
          echo "::error::install is false, but there is no endian command"
          exit 3
        fi
        tool=$RUNNER_TEMP/endian-tool
        for python in python3 python "$input_python" /usr/bin/python3 \
          "${RUNNER_TOOL_CACHE-}"/Python/3.*/*/bin/python; do
          if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
            "$python" -I -m venv --clear "$tool" >/dev/null; then
            "$tool/bin/python" -I -m pip install --quiet "${GITHUB_ACTION_PATH}[qemu]"
            found "$tool/bin/endian" "$tool/bin/python"
          fi
        done
        echo "::error::endian itself needs a Python of 3.11 or newer, with its venv module"
        exit 3

    - name: Name the cache
      id: name
      shell: bash
      env:
        job: >-
          ${{ github.job }} ${{ inputs.endian }} ${{ inputs.image }} ${{ inputs.python }}
          ${{ inputs.working-directory }}
        variant: ${{ toJSON(matrix) }}
      run: |
        # A self-hosted runner's home folder may hold the cache of other repositories.
        folder=$RUNNER_TEMP/endian
        if [[ ${RUNNER_ENVIRONMENT-} == github-hosted ]]; then
          folder=${XDG_CACHE_HOME:-$HOME/.cache}/endian
        fi
        folder=${ENDIAN_CACHE_DIR:-$folder}
        digest() { sha256sum | cut -c-16; }
        family=endian-$RUNNER_ARCH-$(digest <<< "$job ${ENDIAN_IMAGE-}")-
        cat >> "$GITHUB_OUTPUT" <<END
        folder=$folder
        family=$family
        prefix=$family$(digest <<< "$variant")-
        paths<<PATHS
        $folder/store-*/*
        !$folder/store-*/images
        $folder/scratch-*/ccache
        $folder/scratch-*/cargo
        PATHS
        END

    # No key is exactly the prefix, so this gets the job's latest cache, or else a sibling's.
    - name: Restore the cache
      id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.name.outputs.paths }}
        key: ${{ steps.name.outputs.prefix }}
        restore-keys: |
          ${{ steps.name.outputs.prefix }}
          ${{ steps.name.outputs.family }}

    - name: Run the tests
      id: test
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        endian_action_command: ${{ steps.install.outputs.endian }}
        endian_action_splitter: ${{ steps.install.outputs.python }}
        endian_action_folder: ${{ steps.name.outputs.folder }}
        endian_action_order: ${{ inputs.endian }}
        endian_action_python: ${{ inputs.python }}
        endian_action_image: ${{ inputs.image }}
        endian_action_backend: ${{ inputs.backend }}
        endian_action_args: ${{ inputs.args }}
      run: |
        # Tests and builds must see none of this step's variables.
        export -n "${!endian_action_@}"
        if [[ $endian_action_folder != "${XDG_CACHE_HOME:-$HOME/.cache}/endian" ]]; then
          export ENDIAN_CACHE_DIR=$endian_action_folder
        fi
        "$endian_action_splitter" -I -c \
          'import shlex, sys; print(*(word + "\0" for word in shlex.split(sys.argv[1])), sep="", end="")' \
          "$endian_action_args" > "$RUNNER_TEMP/endian-args"
        mapfile -d '' endian_action_words < "$RUNNER_TEMP/endian-args"
        exec "$endian_action_command" test \
          ${endian_action_python:+"--python=$endian_action_python"} \
          "--endian=$endian_action_order" \
          ${endian_action_image:+"--endian-image=$endian_action_image"} \
          ${endian_action_backend:+"--endian-backend=$endian_action_backend"} \
          "${endian_action_words[@]}"

    # The key is a digest of the files' names, so the cache is saved only if it gained or lost one.
    - name: Prune the cache
      id: prune
      if: ${{ !cancelled() && inputs.cache == 'true' && steps.test.outcome != 'skipped' }}
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        ENDIAN_CACHE_DIR: ${{ steps.name.outputs.folder }}
        endian: ${{ steps.install.outputs.endian }}
        prefix: ${{ steps.name.outputs.prefix }}
      run: |
        shopt -s nullglob
        "$endian" image prune --days 7 || echo "::warning::the cache could not be pruned"
        kept=("$ENDIAN_CACHE_DIR"/{store-*,scratch-*/ccach[e],scratch-*/carg[o]})
        if ((${#kept[@]})); then
          digest=$(find "${kept[@]}" -path "$ENDIAN_CACHE_DIR/store-*/images" -prune -o \
            -type f ! -name '.*.lock' -print | LC_ALL=C sort | sha256sum)
          echo "key=$prefix${digest:0:16}" >> "$GITHUB_OUTPUT"
        fi

    - name: Save the cache
      if: >-
        !cancelled() && steps.prune.outputs.key != ''
        && steps.prune.outputs.key != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.name.outputs.paths }}
        key: ${{ steps.prune.outputs.key }}
