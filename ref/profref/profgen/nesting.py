"""Writing contexts as inlinees of their callers, the form that clang loads fastest."""

from profref.model.profile import Attribute, Context, Frame, FunctionProfile, Location
from profref.profgen.context_tree import build_tree
from profref.profgen.options import Options


def nest_contexts(
    functions: dict[Context, FunctionProfile], options: Options
) -> dict[Context, FunctionProfile]:
    """Move each context into its caller. One whose caller has no profile joins its own base."""
    also_into_base = options.generate_merged_base_profiles
    bases: dict[Context, FunctionProfile] = {}
    for node in build_tree(functions, options).descendants_callees_first():
        callee, caller = node.profile, node.parent and node.parent.profile
        if callee is None:
            continue
        if not caller or also_into_base:
            key = (Frame(callee.name),)
            if key in bases:
                bases[key].merge(callee)
            else:
                bases[key] = callee.copy() if caller else callee
        if caller:
            inline(caller, node.call.site, callee)
            if also_into_base:
                callee.attributes |= Attribute.DUPLICATED_INTO_BASE
    return bases


def inline(caller: FunctionProfile, site: Location, callee: FunctionProfile) -> None:
    """The inlinee takes the place of the call, so the call's count leaves the caller."""
    caller.inlinees.setdefault(site, {}).setdefault(callee.name, callee)
    caller.total += callee.total
    if site not in caller.body:
        return
    targets = caller.calls.get(site, {})
    calls = min(targets.pop(callee.name, 0), caller.body[site])
    caller.body[site] -= calls
    caller.total = max(caller.total - calls, 0)
    if not caller.body[site]:
        del caller.body[site]
    if not targets or site not in caller.body:
        caller.calls.pop(site, None)
