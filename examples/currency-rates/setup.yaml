# Loads made-up rates into finance.sqlite, which stands in for your database. Run this first.
name: load-rates
connections:
  finance: sqlite:finance.sqlite
transforms:
  - name: rates
    read_file:
      path: rates.csv
      columns: [{name: rate, type: "decimal(12,6)"}]

  - name: save
    write_sql:
      input: rates
      connection: finance
      table: rates
      mode: upsert
      keys: [currency, since]
