"""Names that several packages read or write: columns of the trials table, and the creator tag of figures."""

# The rows of a dataset are partitioned into folds. Each fold column holds one fold's part of a trial's test error,
# from which a jackknife estimates the dataset's sampling error.
FOLD_COUNT = 20
FOLD_COLUMNS = tuple(f"fold_{index}" for index in range(FOLD_COUNT))
# The MinHash of the test rows from a user's data generator, or of the training rows if there are no test rows.
# Trials with equal values share a row, so they are not independent.
ROW_HASH_COLUMN = "row_hash"

CREATOR = "interpolab"  # Written to the metadata of every figure.
