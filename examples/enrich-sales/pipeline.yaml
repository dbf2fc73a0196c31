# Revenue by country and product category, from monthly sales files, a customer list that a
# spreadsheet exported, and a product catalogue.
name: enrich-sales
params:
  since: "2026-01-01" # Try: -p since=2026-02-01
  out: "-" # Standard output. A cluster needs a file: -p out=revenue.csv
transforms:
  - name: sales
    read_file:
      path: sales/*.csv
      columns: [{name: unit_price, type: "decimal(10,2)"}]

  - name: customers
    read_file: {path: customers.csv} # Its semicolons are detected.

  - name: products
    read_file: {path: products.jsonl}

  - name: paid
    filter: {input: sales, where: "status = 'paid' and day >= '${since}'"}

  # A guest has no customer id, so a left join keeps those sales. The run fails if a repeated
  # customer would count a sale twice.
  - name: with_customer
    join:
      left: paid
      right: customers
      type: left
      keys: customer_id
      right_keys: id
      expect: many_to_one

  - name: with_product
    stream_lookup:
      input: with_customer
      lookup: products
      keys: sku
      fields: [{name: category, default: unlisted}]

  - name: priced
    compute:
      input: with_product
      columns:
        - {name: country, expr: "coalesce(country, 'unknown')"}
        - {name: amount, expr: quantity * unit_price}

  - name: totals
    aggregate:
      input: priced
      by: [country, category]
      columns:
        - {name: sales, expr: count(*)}
        - {name: units, expr: sum(quantity)}
        - {name: revenue, expr: sum(amount)}

  - name: ranked
    sort: {input: totals, by: [{name: revenue, descending: true}, country, category]}

  - name: print
    write_file: {input: ranked, path: "${out}"}
