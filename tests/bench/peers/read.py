"""`read.py CSV` prints the seconds that pandas takes to read the file, without its start, and the rows."""

import sys
import time

import pandas as pd
import pyarrow as pa

if __name__ == "__main__":
    pa.set_cpu_count(2)
    start = time.perf_counter()
    table = pd.read_csv(sys.argv[1], engine="pyarrow")
    print(time.perf_counter() - start, len(table))
