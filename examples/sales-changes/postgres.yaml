# The live twin of pipeline.yaml: keeps the table sales_with_customers equal to the join of two
# others. The server needs wal_level = logical.
#
#   createdb shop && psql shop -f tables.sql
#   tenon run postgres.yaml                      # until Ctrl-C
#   psql shop -f changes.sql -c 'select pg_sleep(1)' -c 'table sales_with_customers'
#   tenon reset postgres.yaml                    # drops the replication slot
name: sales-changes-live
connections:
  shop: postgresql://localhost/shop
transforms:
  - name: sales_transactions
    read_changes: {connection: shop, table: sales_transactions, primary_key: id}
  - name: customers
    read_changes: {connection: shop, table: customers, primary_key: id}
  - name: joined
    change_join:
      left: sales_transactions
      right: {input: customers, keys: customer_id}
      trigger: both
  - name: shown
    select: {input: joined, drop: _id}
  - name: served
    write_sql: {input: shown, connection: shop, table: sales_with_customers, mode: upsert, keys: id}
