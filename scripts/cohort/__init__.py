"""Finding, pairing and auditing the cases of a data set."""
