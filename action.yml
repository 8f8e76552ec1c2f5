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
    description: The interpreter that has the project and its test requirements installed.
    default: python
  working-directory:
    description: Where to run pytest.
    default: .
  install:
    description: Install this revision of endian with pip. Set to false if it is installed already.
    default: "true"
  cache:
    description: Keep images and built extensions between runs.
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
      if: inputs.install == 'true'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m pip install --quiet "${GITHUB_ACTION_PATH}[qemu]"

    - name: Name the cache
      id: name
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        SETTINGS: ${{ inputs.endian }} ${{ inputs.image }} ${{ inputs.working-directory }}
        FILES: ${{ hashFiles('**/pyproject.toml', '**/setup.cfg', '**/setup.py', '**/endian.lock') }}
      run: |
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

    - name: Restore the images
      id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.name.outputs.folder }}
        key: ${{ steps.name.outputs.key }}
        restore-keys: ${{ steps.name.outputs.prefix }}

    - name: Run pytest
      id: pytest
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ inputs.python }}
        ENDIAN_CACHE_DIR: ${{ steps.name.outputs.folder }}
        ORDER: ${{ inputs.endian }}
        IMAGE: ${{ inputs.image }}
        BACKEND: ${{ inputs.backend }}
        ARGS: ${{ inputs.args }}
      run: |
        split='import os, shlex, sys; os.execv(sys.executable, [sys.executable, *sys.argv[1:], *shlex.split(os.environ["ARGS"])])'
        code=0
        "$PYTHON" -c "$split" -m pytest "--endian=$ORDER" \
          ${IMAGE:+"--endian-image=$IMAGE"} ${BACKEND:+"--endian-backend=$BACKEND"} || code=$?
        echo "code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"

    # Also after failed tests, but not after a failed build: a key can be saved only once.
    - name: Save the images
      if: >-
        always() && inputs.cache == 'true' && steps.restore.outputs.cache-hit != 'true'
        && (steps.pytest.outputs.code == '0' || steps.pytest.outputs.code == '1')
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.name.outputs.folder }}
        key: ${{ steps.name.outputs.key }}
