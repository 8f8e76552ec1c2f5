name: pytest on s390x
description: Run a Python project's tests big-endian under emulation, with the images cached.

inputs:
  endian:
    description: native, big or both.
    default: big
  args:
    description: More arguments for pytest. Quotes group words; nothing is expanded.
    default: ""
  image:
    description: The guest's Debian suite. Empty leaves it to the project's settings.
    default: ""
  backend:
    description: How to enter the guest. Empty leaves it to the project's settings.
    default: ""
  python:
    description: >-
      The interpreter that has the project and its test requirements installed.
      If the default has no pytest, .venv/bin/python is used.
    default: python
  working-directory:
    description: Where to run pytest.
    default: .
  install:
    description: >-
      Install this revision of endian, in an environment of its own.
      Set to false if that interpreter has it already, or if it is on PATH.
    default: "true"
  cache:
    description: Keep downloads and built extensions between runs.
    default: "true"

outputs:
  cache-hit:
    description: Whether a cache with the exact key was restored.
    value: ${{ steps.restore.outputs.cache-hit }}

# Inputs reach the scripts as variables, never as script text.
runs:
  using: composite
  steps:
    - name: Install endian
      id: install
      if: inputs.install == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        ARGS: ${{ inputs.args }}
      run: |
        has() { "$PYTHON" -c "import $1" 2>/dev/null; }
        if [[ $PYTHON == python && -x .venv/bin/python ]] && ! has pytest; then
          PYTHON=.venv/bin/python
        fi
        tool=$RUNNER_TEMP/endian-tool
        rm -rf "$tool"
        # A workflow may count on endian to bring pytest or xdist.
        workers='(^|[[:space:]])(-n|--numprocesses)'
        if has pip && { ! has pytest || { [[ $ARGS =~ $workers ]] && ! has xdist; }; }; then
          echo "::notice::$PYTHON lacks pytest or pytest-xdist, so endian is installed there"
          exec "$PYTHON" -m pip install --quiet "${GITHUB_ACTION_PATH}[qemu]"
        fi
        for python in "$PYTHON" python3 /usr/bin/python3 "${RUNNER_TOOL_CACHE-}"/Python/3.*/*/bin/python; do
          if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
            "$python" -m venv --clear "$tool" >/dev/null; then
            exec "$tool/bin/python" -m pip install --quiet "${GITHUB_ACTION_PATH}[qemu]"
          fi
        done
        echo "::error::endian itself needs a Python of 3.11 or newer, with its venv module"
        exit 3

    - name: Name the cache
      id: name
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        SETTINGS: ${{ inputs.endian }} ${{ inputs.image }} ${{ inputs.working-directory }}
        FILES: ${{ hashFiles('**/pyproject.toml', '**/setup.cfg', '**/setup.py', '**/endian.lock') }}
      run: |
        if [[ $PYTHON == python && -x .venv/bin/python ]] && ! python -c 'import pytest' 2>/dev/null; then
          PYTHON=.venv/bin/python
        fi
        "$PYTHON" - >> "$GITHUB_OUTPUT" <<'END'
        import hashlib, os, sys
        from importlib.metadata import distributions

        def digest(*parts):
            return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

        env = os.environ
        job = digest(env["SETTINGS"], env.get("ENDIAN_IMAGE"), sys.version_info[:2])
        prefix = f"endian-{env['RUNNER_ARCH']}-{job}-"
        packages = sorted(f"{each.name}=={each.version}" for each in distributions())
        print(f"prefix={prefix}")
        print(f"key={prefix}{digest(env['FILES'], packages)}")
        print("folder=" + (env.get("ENDIAN_CACHE_DIR") or env["RUNNER_TEMP"] + "/endian"))
        END

    # Images and scratch folders are left out: the rest remakes them offline.
    - name: Restore the cache
      id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: |
          ${{ steps.name.outputs.folder }}/store-*/*
          !${{ steps.name.outputs.folder }}/store-*/images
        key: ${{ steps.name.outputs.key }}
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Run pytest
      id: pytest
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        ENDIAN_CACHE_DIR: ${{ steps.name.outputs.folder }}
        INSTALL: ${{ inputs.install }}
        ORDER: ${{ inputs.endian }}
        IMAGE: ${{ inputs.image }}
        BACKEND: ${{ inputs.backend }}
        ARGS: ${{ inputs.args }}
      run: |
        if [[ $PYTHON == python && -x .venv/bin/python ]] && ! python -c 'import pytest' 2>/dev/null; then
          PYTHON=.venv/bin/python
        fi
        if [[ $INSTALL == true && -x $RUNNER_TEMP/endian-tool/bin/endian ]]; then
          pytest=("$RUNNER_TEMP/endian-tool/bin/endian" test "--python=$PYTHON" --)
        elif "$PYTHON" -c 'import endian.qemu.plugin' 2>/dev/null; then
          pytest=("$PYTHON" -m pytest)
        else
          pytest=(endian test "--python=$PYTHON" --)
        fi
        split='import os, shlex, sys; os.execvp(sys.argv[1], [*sys.argv[1:], *shlex.split(os.environ["ARGS"])])'
        code=0
        "$PYTHON" -c "$split" "${pytest[@]}" "--endian=$ORDER" \
          ${IMAGE:+"--endian-image=$IMAGE"} ${BACKEND:+"--endian-backend=$BACKEND"} || code=$?
        echo "code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"

    # Also after failed tests, but not after a failed build: a key can be saved only once.
    # The code is compared as part of a text, because a missing one would equal '0'.
    - name: Save the cache
      if: >-
        always() && inputs.cache == 'true' && steps.restore.outputs.cache-hit != 'true'
        && contains('[0] [1]', format('[{0}]', steps.pytest.outputs.code))
      uses: actions/cache/save@v4
      with:
        path: |
          ${{ steps.name.outputs.folder }}/store-*/*
          !${{ steps.name.outputs.folder }}/store-*/images
        key: ${{ steps.name.outputs.key }}
