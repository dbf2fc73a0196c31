# The network of each request. Addresses become numbers, and each is sought among the ranges.
name: address-ranges
transforms:
  - name: requests
    read_file: {path: requests.csv}
  - name: networks
    read_file: {path: networks.csv}
  - name: numbered
    compute:
      input: requests
      columns:
        name: number
        expr: >
          cast(split_part(address, '.', 1) as int64) * 16777216 +
          cast(split_part(address, '.', 2) as int64) * 65536 +
          cast(split_part(address, '.', 3) as int64) * 256 +
          cast(split_part(address, '.', 4) as int64)
  - name: located
    join: {left: numbered, right: networks, type: left, where: number between lowest and highest}
  - name: sorted
    sort: {input: located, by: request}
  - name: shown
    select: {input: sorted, columns: [request, address, network]}
  - name: out
    write_file: {input: shown, path: "-"}
