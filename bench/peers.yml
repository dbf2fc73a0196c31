# The engines that bench/run --peer compares with. scripts/setup --peers creates it in
# .env/envs/peers/.
name: tenon-peers
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=17
  - polars=1
  - pyspark=4
  - python=3.13
