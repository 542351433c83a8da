"""Fixed effects, which are absorbed by subtracting each row's effects as it is read.

table           `FixedEffects`, the numbers of each level of one key; and the rank of several keys.
within          One key for a single model, whose rows may come in chunks; and what follows the
                demeaning of any fits.
joint           Several keys, many fits or repeated rows, all in memory.
levels          The passes that sum those rows by level, and drop the singletons.
reduced_system  The normal equations of several keys, once the largest has been eliminated.
preconditioner  Speeds up their solve where the keys are badly connected.
leverage        The leverages that several keys give the rows, for HC2 and HC3.
series          Several y, as groups of one long series.
"""
