# Loads made-up stock into stock.sqlite, which stands in for your database. Run this first.
name: load-stock
connections:
  depot: sqlite:stock.sqlite
transforms:
  - name: stock
    rows:
      columns: [{name: sku, type: string}, {name: site, type: string}, {name: units, type: int64}]
      csv: |
        A1,north,12
        A1,south,3
        C3,north,7
        D4,south,0

  - name: save
    write_sql: {input: stock, connection: depot, table: stock, mode: replace}
