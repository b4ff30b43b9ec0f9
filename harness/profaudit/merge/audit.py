"""The whole of `profaudit check-merge`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from profaudit.check.spool import spooled, with_given_names
from profaudit.converters.case import Settings
from profaudit.merge.inputs import Input, with_folders_opened
from profaudit.merge.judging import judge
from profaudit.merge.parts import Parts
from profaudit.merge.running import read_profile, run_tool
from profaudit.report.merge import summary
from profaudit.results.merge import MergeResult
from profaudit.tools.identity import IDENTIFY_SECONDS, identify_merger


def check_merge(
    inputs: Sequence[Input],
    profile: Path | None,
    tool: str | os.PathLike[str] | None,
    flags: tuple[str, ...],
    settings: Settings,
) -> MergeResult:
    """Of a ready `profile`, or else of what `tool` makes of the parts."""
    inputs = with_folders_opened(inputs)
    with spooled(*(each.path for each in inputs), *filter(None, [profile])) as (paths, names):
        copies = [each._replace(path=path) for each, path in zip(inputs, paths, strict=False)]
        parts = Parts(copies, flags, settings.step)
        _ = parts.right  # The parts are read first, so that bad input is never blamed on the tool.
        if tool is None:
            result = judge(str(profile), parts, read_profile(paths[-1], parts), settings)
        else:
            seconds = settings.timeout or IDENTIFY_SECONDS
            merger = identify_merger(tool, parts.family.converter, timeout=seconds)
            settings.step(f"running {merger.name}")
            run = run_tool(merger, parts, flags, settings.timeout)
            result = replace(
                judge(merger.name, parts, run, settings, merger.major), tool_version=merger.version
            )
    result = with_given_names(replace(result, flags=flags), names)
    return replace(result, summary=summary(result))
