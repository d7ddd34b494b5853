"""The four table setup steps (table, diagnosis, patients, fields), shared by training and spreadsheet import."""
