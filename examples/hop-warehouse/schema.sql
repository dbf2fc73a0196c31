create table if not exists dim_date (date_key integer primary key, month integer, quarter integer);
create table if not exists dim_customer (
  customer_key integer primary key, version integer, date_from timestamp, date_to timestamp,
  customer text, segment text);
create table if not exists dim_product (product_key integer primary key, sku text unique, category text);
create table if not exists dim_store (store_key integer primary key, store text unique, city text);
create table if not exists fact_sales (
  sale integer primary key, date_key integer, customer_key integer, product_key integer,
  store_key integer, quantity integer, cents integer);
