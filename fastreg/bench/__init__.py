"""Times fastreg beside its peers on this machine: `python -m fastreg.bench`."""
