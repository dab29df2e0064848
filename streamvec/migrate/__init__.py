"""The only package that knows the formats of earlier releases.

It converts them in memory as they are read, so an original is never written to. It imports no other part of
streamvec, because a step must go on giving the format that it was written for, whatever becomes of today's code.
"""
