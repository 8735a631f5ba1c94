"""The program that memory.py runs. It prints the resident bytes that one warm session adds."""

import pickle
import sys

import onnxruntime as ort
import psutil

if __name__ == "__main__":
    path, feed, threads, library = pickle.load(sys.stdin.buffer)
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    before = psutil.Process().memory_info().rss
    if library:
        options.register_custom_ops_library(library)
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for _ in range(2):  # The second run allocates by the plan that the first one made.
        session.run(None, feed)
    print(psutil.Process().memory_info().rss - before)
