# Declares the function of sequences.pyx that the short cuts use.
cpdef object as_array(values)
