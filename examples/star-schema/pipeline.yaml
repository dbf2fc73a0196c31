# A nightly load of a star schema, in one transaction. For night 1, then 2, then 3:
#
#   tenon run setup.yaml -p night=1 && tenon run pipeline.yaml -p night=1
#
# Night 1: C3 orders before the customer file has them, and order 4 has no amount.
# Night 2: C1 moves, C2 is deleted, C3 arrives, and order 5 shares its day with order 4.
# Night 3: C2 returns, and C1 has a new email address.
name: star-schema
params: {night: 1}
connections:
  shop: sqlite:shop.sqlite
  dw: sqlite:warehouse.sqlite
transforms:
  - {name: customers, read_file: "night-${night}/customers.csv"}

  # A move starts a new version; a new email address replaces the old one in every version.
  - name: load_customers
    dimension_lookup:
      input: customers
      connection: dw
      table: dim_customer
      keys: customer
      date: since
      surrogate_key: customer_key
      current: is_current
      update: true
      attributes: [city, {name: email, on_change: punch_through}]
      on_absent: close
      max_closed: 1
      inferred: is_inferred

  # Only the orders that no earlier night has loaded.
  - name: orders
    read_sql: {connection: shop, table: orders, incremental: day, overlap: 2d}

  # A customer who is not known yet gets a placeholder, and an order with none gets key 0.
  - name: with_customer
    after: load_customers
    dimension_lookup:
      input: orders
      connection: dw
      table: dim_customer
      keys: customer
      date: day
      surrogate_key: customer_key
      current: is_current
      update: true
      inferred: is_inferred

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

  - {name: facts, select: {input: with_handling, drop: customer}}
  - {name: save, write_sql: {input: facts, connection: dw, table: fact_order}}
  - {name: save_rejects, write_sql: {input: save.rejected, connection: dw, table: rejected_order}}
  - {name: print, write_file: {input: facts, path: "-"}}
