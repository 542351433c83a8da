"""Calibrate an instrument on known standards, then read an unknown sample from it."""

import fastreg

concentration = [0, 2, 4, 6, 8, 10, 12]
absorbance = [0.021, 0.127, 0.249, 0.351, 0.478, 0.583, 0.707]

line = fastreg.fit(concentration, absorbance)
print(line.summary(), line.anova(), line.workings(), sep="\n\n")

sample = line.calibrate(0.41)
print(f"\nA reading of 0.41 means {sample.x:.2f} (95%: {sample.low:.2f} to {sample.high:.2f})")
