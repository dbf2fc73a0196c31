# Converts each payment to euros at the rate that held on its day. Run setup.yaml first.
name: currency-rates
connections:
  finance: sqlite:finance.sqlite
transforms:
  - name: payments
    read_file:
      path: payments.csv
      columns: [{name: amount, type: "decimal(12,2)"}]

  # The latest rate that is not after the payment. The table is small, so it is read once.
  - name: with_rate
    database_lookup:
      input: payments
      connection: finance
      table: rates
      keys: currency
      conditions: [{lookup_column: since, op: "<=", column: day}]
      order_by: {name: since, descending: true}
      fields: rate
      on_miss: fail
      cache: {load_all: true}

  - name: in_euros
    compute:
      input: with_rate
      columns: [{name: euros, expr: "cast(amount * rate as decimal(12,2))"}]

  - name: print
    write_file: {input: in_euros, path: "-"}
