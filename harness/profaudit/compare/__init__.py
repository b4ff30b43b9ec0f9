"""Semantic comparison of profiles.

Every format is first flattened to a `Table`, which maps each thing that the profile says to its
number. One exact comparison of tables then serves all formats and all stages.
"""
