# Pairs each bank line with one ledger entry of the same amount, the closest within three days, and
# lists what is left on either side.
name: bank-reconciliation
transforms:
  - name: bank
    read_file: {path: bank.csv}
  - name: ledger
    read_file: {path: ledger.csv}
  - name: paired
    join:
      left: bank
      right: ledger
      type: full
      keys: amount
      where: abs(booked - due) <= 3
      pair: one_to_one
      prefer: abs(booked - due)
      indicator: found_in
  - name: sorted
    sort: {input: paired, by: [line, entry]}
  - name: out
    write_file: {input: sorted, path: "-"}
