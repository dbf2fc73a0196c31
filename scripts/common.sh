# shellcheck shell=bash
# Sourced by the other scripts: names the checkout and puts its tools first on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH=$root/.env/bin:$PATH

# Keeps the AWS library from looking for credentials on the network.
export AWS_EC2_METADATA_DISABLED=true

failed_steps=()

# step NAME COMMAND...: runs a check, and goes on if it fails.
step() {
  echo "== $1"
  "${@:2}" || failed_steps+=("$1")
}

# Ends the script, with the names of any steps that failed.
finish() {
  ((${#failed_steps[@]} == 0)) && exit 0
  printf 'FAILED: %s\n' "${failed_steps[@]}" >&2
  exit 1
}
