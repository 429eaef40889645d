#!/bin/sh
# Installs the project into .venv, with any extras: ./install.sh cuda12,test
# The Python is that of .python-version, which uv finds or downloads, whatever python3 is.
set -eu
cd "$(dirname "$0")"
venv=${VENV:-.venv}

bootstrap=$(mktemp -d)
trap 'rm -rf "$bootstrap"' EXIT
python3 -m venv "$bootstrap"
"$bootstrap/bin/pip" install --quiet --constraint constraints.txt uv
"$bootstrap/bin/uv" venv --quiet --seed --allow-existing "$venv"
"$bootstrap/bin/uv" pip install --quiet --compile-bytecode --python "$venv/bin/python" \
    --constraint constraints.txt --editable ".${1:+[$1]}"
