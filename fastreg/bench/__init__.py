"""Times fastreg against its peers on this machine: `python -m fastreg.bench`.

workloads   The data that are fitted, and each peer's way of fitting them.
truth       The exact slopes, against which every contender's digits are counted.
timing      Times the contenders in turns.
chart       Draws the results.
__main__    The command line, and its table.
"""
