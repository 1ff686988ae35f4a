"""From a table about users or items to the matrix that members see.

kinds      what each column holds
leaks      which columns were worked out from the ratings themselves
encoders   how one column becomes a group of features
encoding   all of a table's encoders, which are applied to later arrivals too
describing learns an encoding, and says what it found
"""
