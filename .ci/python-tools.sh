# Sourced from the repository's root. Puts the pinned Python tools on the PATH.
[[ -x .venv/bin/pip ]] || python3 -m venv .venv
.venv/bin/pip install --quiet --no-deps --no-compile --requirement .ci/python-tools.txt
PATH="$PWD/.venv/bin:$PATH"
