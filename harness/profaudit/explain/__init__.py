"""Predictors: each recognises one bug of the ledger by its cause.

A predictor takes a `Scene` and returns None if the bug's trigger is absent. Otherwise it returns
an `Effect`: how the bug alters one stage's value, or how it makes the tool fail. `prediction`
applies effects to a fresh reference, which then computes the later stages as usual.
"""
