"""Read and write each kind of file: records, jiant, CoNLL and the papers' CSV.

`fact_eval.inputs` tells which kind a file is, and calls the reader for it.
"""
