# Makes shop.sqlite, which stands in for your database. Run this first.
name: make-shop
connections:
  shop: sqlite:shop.sqlite
transforms:
  - name: customers
    rows:
      columns:
        - {name: id, type: int64}
        - {name: name, type: string}
        - {name: tier, type: string}
      csv: |
        1,Harbour Books,gold
        2,Linden Bakery,silver
        3,North Cycles,gold

  - name: invoices
    rows:
      columns:
        - {name: number, type: string}
        - {name: customer_id, type: int64}
        - {name: due, type: date}
        - {name: amount, type: "decimal(10,2)"}
        - {name: paid, type: boolean}
      csv: |
        F-101,1,2026-01-10,120.00,true
        F-102,1,2026-02-10,80.50,false
        F-103,1,2026-02-24,310.00,false
        F-104,1,2026-02-27,15.00,false
        F-105,2,2026-03-20,42.90,false
        F-106,3,2026-02-01,999.99,false

  - name: save_customers
    write_sql: {input: customers, connection: shop, table: customers, mode: upsert, keys: id}

  - name: save_invoices
    write_sql: {input: invoices, connection: shop, table: invoices, mode: upsert, keys: number}
