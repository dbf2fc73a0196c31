# Exports two flat files as one document: <orders>, each <order> in it, and each <line> in those.
name: nested-xml
transforms:
  - name: orders
    read_file: {path: orders.csv}
  - name: lines
    read_file: {path: lines.csv}
  - name: order_xml
    to_xml: {input: orders, element: order, attributes: [id, placed], children: customer}
  - name: line_xml
    to_xml: {input: lines, element: line, attributes: sku, children: [quantity, note]}
  - name: orders_with_lines
    xml_join:
      target: order_xml
      target_column: xml
      target_key: id
      source: line_xml
      source_column: xml
      key: order_id
      xpath: /order
      as: order
      omit_empty: true
  - name: root
    rows: {columns: empty, csv: "<orders/>"}
  - name: export
    xml_join:
      target: root
      target_column: empty
      source: orders_with_lines
      source_column: order
      xpath: /orders
      as: document
  - name: document
    select: {input: export, columns: document}
  - name: out
    write_file: {input: document, path: "-", format: text}
