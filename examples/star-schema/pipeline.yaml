# Loads orders into a star schema in warehouse.sqlite, which it creates: a type 2 dimension, a junk
# dimension and a fact table, in one transaction. Running it again changes nothing.
name: star-schema
connections:
  dw: sqlite:warehouse.sqlite
transforms:
  - name: orders
    read_file:
      path: orders.csv
      columns: [{name: amount, type: "decimal(12,2)"}]

  # A move starts a new version; a new email address replaces the old one in every version.
  # An order with no customer gets key 0, the unknown row.
  - name: with_customer
    dimension_lookup:
      input: orders
      connection: dw
      table: dim_customer
      keys: customer
      date: day
      surrogate_key: customer_key
      current: is_current
      update: true
      attributes: [city, {name: email, on_change: punch_through}]

  # One key stands for each combination of flags.
  - name: with_handling
    combination_lookup:
      input: with_customer
      connection: dw
      table: dim_handling
      keys: [gift_wrap, delivery]
      surrogate_key: handling_key
      update: true
      replace: true

  - name: facts
    select: {input: with_handling, drop: [customer, city, email]}

  - name: save
    write_sql: {input: facts, connection: dw, table: fact_order, mode: upsert, keys: order_no}

  - name: print
    write_file: {input: facts, path: "-"}
