# MySQL needs other versions of protobuf and Abseil than Arrow does, so it has its own environment.
# scripts/setup --tests creates it in .env/envs/mysql/.
name: tenon-mysql
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mysql-server=9.6
  - mysql-client=9.6
