def verdict(met):
    return "met" if met else "MISSED"
