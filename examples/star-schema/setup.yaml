# Stands in for the shop: adds one night's orders to shop.sqlite. On the first night it also makes
# the fact table, whose constraint refuses an order with no amount.
params: {night: 1}
connections:
  shop: sqlite:shop.sqlite
  dw: sqlite:warehouse.sqlite
transforms:
  - name: orders
    read_file:
      path: night-${night}/orders.csv
      columns: [{name: amount, type: "decimal(12,2)"}]
  - {name: save, write_sql: {input: orders, connection: shop, table: orders}}
  - {name: once, generate: {rows: 1}}
  - name: make_facts
    execute_sql:
      input: once
      connection: dw
      sql: >
        CREATE TABLE IF NOT EXISTS fact_order (order_no INTEGER PRIMARY KEY, day DATE,
        amount DECIMAL(12,2) CHECK (amount > 0), customer_key INTEGER, handling_key INTEGER)
