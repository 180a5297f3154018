"""Read and write each kind of file: records, jiant, CoNLL and the papers' CSV.

`fact_eval.opening` tells which kind a file is, and `fact_eval.inputs` calls the reader for it.
"""
