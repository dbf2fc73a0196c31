# What the tests of packages, shell completion and the JSON Schema run.
# scripts/setup --tests creates it in .env/envs/packaging/.
name: tenon-packaging
channels:
  - conda-forge
  - nodefaults
dependencies:
  - buildah=1
  - check-jsonschema
  - fish=4
  - netavark # Buildah will not start without it.
  - python=3.13
  - rattler-build
  - zsh=5
