# The account of each lead. Case, blanks and accents do not count, and two typing errors are allowed.
name: crm-match
transforms:
  - name: leads
    read_file: {path: leads.csv}
  - name: accounts
    read_file: {path: accounts.csv}
  - name: matched
    fuzzy_lookup:
      input: leads
      lookup: accounts
      keys: country
      column: company
      lookup_column: account_name
      ignore: [case, blanks, accents]
      max_distance: 2
      score: edits
  - name: out
    write_file: {input: matched, path: "-"}
