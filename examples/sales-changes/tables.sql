create table customers (id integer primary key, name text, city text);
create table sales_transactions (id integer primary key, customer_id integer, amount numeric(10, 2));
insert into customers values (1, 'Harbour Books', 'Leith'), (2, 'Mill Bakery', 'Ghent');
