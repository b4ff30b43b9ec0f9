"""All that exists only for speed. The rules never import it.

`fast.profgen` and `fast.bolt` offer the stages of the two pipelines, with the same signatures and
the same results. They hold no rule: they ask the rules once for each distinct value, and do the
rest with arrays, memos and forked copies. Property tests hold each equal to the plain stage.
"""
