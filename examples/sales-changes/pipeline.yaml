# Keeps sales_transactions joined to customers, from a file of Debezium events. With `trigger: both`,
# a customer's change also corrects the sales that were already written.
name: sales-changes
transforms:
  - name: sales_transactions
    read_changes: {path: changes.jsonl, table: sales_transactions, primary_key: id}
  - name: customers
    read_changes: {path: changes.jsonl, table: customers, primary_key: id}
  - name: joined
    change_join:
      left: sales_transactions
      right: {input: customers, keys: customer_id}
      trigger: both
  - name: shown
    select: {input: joined, drop: _id}
  - name: out
    write_file: {input: shown, path: "-"}
