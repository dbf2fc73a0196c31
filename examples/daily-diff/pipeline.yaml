# What changed between yesterday's and today's price list. Neither file needs to be sorted.
name: daily-diff
transforms:
  - name: yesterday
    read_file: {path: yesterday.csv}
  - name: today
    read_file: {path: today.csv}
  - name: compared
    diff:
      old: yesterday
      new: today
      keys: sku
      compare: [price, stock]
      changes: changed_columns
      old_columns: true
  - name: differences
    filter: {input: compared, where: "flag <> 'identical'"}
  - name: sorted
    sort: {input: differences, by: sku}
  - name: out
    write_file: {input: sorted, path: "-"}
