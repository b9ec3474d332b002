"""`python -m evpack.cluster` audits an archive on many machines. Nothing here is for import.

This package moves bytes and judges none. Every check is made by `evpack cluster-step`, which is
the code of `evpack archive audit` cut into a lead and an examiner.
"""
