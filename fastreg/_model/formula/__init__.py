"""Turns a formula such as "y ~ a + np.log(b)" into columns, with the help of formulaic.

parsing      Reads the text: its two sides, the names it uses, and operators that would do nothing.
evaluation   Evaluates one factor, such as `np.log(b)`, under fastreg's rules.
plain_terms  Recognises the formulas whose terms can go to the core as they are.
formula      `Formula`, which combines the factors into X and y, and does so again for new rows.

In this folder a factor is, as in formulaic, any one operand of a term, categorical or not.
formulaic is untyped, so its terms, factors and values are `Any`.
"""
