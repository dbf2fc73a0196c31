# A planning grid: one row for each team member and each month from the one in which they joined.
name: team-months
transforms:
  - name: team
    read_file: {path: team.csv}
  - name: months
    read_file: {path: months.csv}
  - name: grid
    cross_join: {inputs: [team, months], where: last_day >= joined}
  - name: capacity
    compute:
      input: grid
      columns: {name: hours, expr: working_days * hours_per_day}
  - name: sorted
    sort: {input: capacity, by: [member, last_day]}
  - name: plan
    select: {input: sorted, columns: [member, month, hours]}
  - name: out
    write_file: {input: plan, path: "-"}
