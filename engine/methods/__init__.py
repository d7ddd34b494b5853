"""The learning methods and their fitted predictors.

Shapes in this package use these dimensions. `n_fields` counts the fields of the form, and `n_columns` the encoded
columns. `n_scores` is 1 for two classes (the score of the second class), and otherwise equals `n_classes`.
"""
