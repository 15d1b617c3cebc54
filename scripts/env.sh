# Sourced by the other scripts: moves to the repository's root and defines what they share.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

TARGET=$(mkdir -p "${CARGO_TARGET_DIR:-target}" && cd "${CARGO_TARGET_DIR:-target}" && pwd)

# Activates the Python environment, first installing a requirements file if it is new or changed.
use_python() {
  local venv=$TARGET/venv
  local installed=$venv/installed-${1//\//-}
  [ -d "$venv" ] || python3 -m venv "$venv"
  export PATH=$venv/bin:$PATH
  if ! cmp -s "$1" "$installed"; then
    pip install --quiet --disable-pip-version-check --requirement "$1"
    cp "$1" "$installed"
  fi
}
