# New orders from a file, each with its customer and that customer's two oldest overdue invoices.
# Run setup.yaml first. For a server, pass --connection shop=postgresql://USER@HOST/DATABASE to both.
name: file-joined-to-table
connections:
  shop: sqlite:shop.sqlite
transforms:
  - name: orders
    read_file: {path: orders.csv}

  # One row out for each row in.
  - name: with_customer
    database_lookup:
      input: orders
      connection: shop
      table: customers
      keys: customer_id
      lookup_keys: id
      fields: [{name: name, as: customer, default: unknown}, tier]

  # One row out for each row of the query; with `left`, at least one.
  - name: with_overdue
    database_join:
      input: with_customer
      connection: shop
      type: left
      limit: 2
      parameters: [customer_id, day]
      sql: |
        select number as invoice, amount from invoices
        where customer_id = ? and due < ? and not paid
        order by due

  - name: print
    write_file: {input: with_overdue, path: "-"}
