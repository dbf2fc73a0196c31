# Joins a file, a query and a REST endpoint on one key. Run setup.yaml first, and leave
# `python3 serve.py` running.
name: file-query-rest
params: {api: "http://127.0.0.1:8642"}
connections:
  depot: sqlite:stock.sqlite
transforms:
  - name: products
    read_file: {path: products.csv}

  - name: stock
    read_sql:
      connection: depot
      sql: select sku, sum(units) as units from stock group by sku

  - name: ratings
    read_http: {url: "${api}/ratings", records: /items, next: /next}

  # A left join keeps every product, and no stock or rating without one.
  - name: joined
    multiway_join:
      type: left
      inputs:
        - {input: products, keys: sku}
        - {input: stock, keys: sku}
        - {input: ratings, keys: sku}

  - name: sorted
    sort: {input: joined, by: sku}

  - name: print
    write_file: {input: sorted, path: "-"}
