insert into sales_transactions values (100, 1, 19.50), (101, 2, 7.25), (102, 3, 42.10);
insert into customers values (3, 'North Cycles', 'Oulu');
update customers set city = 'Dundee' where id = 1;
update sales_transactions set amount = 8.75 where id = 101;
delete from sales_transactions where id = 100;
