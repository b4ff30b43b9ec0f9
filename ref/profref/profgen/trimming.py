"""Taking out of a profile what is too cold, or too ambiguous, to use."""

from profref.model.profile import Context, FunctionProfile

Functions = dict[Context, FunctionProfile]

_AMBIGUOUS_PREFIXES = ("__cxx_global_var_init", "__tls_init")


def drop_cold(functions: Functions, threshold: int, *, base_only: bool = False) -> Functions:
    """With `base_only`, the contexts that the pre-inliner chose stay, however cold."""
    return {
        context: function
        for context, function in functions.items()
        if function.total >= threshold or (base_only and len(context) > 1)
    }


def merge_cold_contexts(functions: Functions, threshold: int, depth: int, trim: bool) -> Functions:
    """Cut each cold context to its last `depth` frames, and add it to what is there.

    With `trim`, a sum that is still cold is kept only if it joins a context that is not.
    """
    kept = drop_cold(functions, threshold)
    merged: Functions = {}
    for context, function in functions.items():
        if context not in kept:
            merged.setdefault(context[-depth:], FunctionProfile(function.name)).merge(function)
    for context, function in merged.items():
        if context in kept:
            kept[context].merge(function)
        elif not trim or function.total >= threshold:
            kept[context] = function
    return kept


def drop_ambiguous(functions: Functions) -> Functions:
    """Every C++ file has its own initializers under the same names, so their counts would go to
    the wrong ones. A function that they were inlined into keeps its total."""
    kept = {c: f for c, f in functions.items() if not f.name.startswith(_AMBIGUOUS_PREFIXES)}
    for function in kept.values():
        for nested in function.walk():
            for site, callees in list(nested.inlinees.items()):
                for name in [name for name in callees if name.startswith(_AMBIGUOUS_PREFIXES)]:
                    del callees[name]
                if not callees:
                    del nested.inlinees[site]
    return kept
