"""Find, identify and run external converters."""

from profaudit.tools.identity import Tool, UnresponsiveToolError, identify
from profaudit.tools.kinds import ToolKind
from profaudit.tools.process import Ending, Execution, execute

__all__ = [
    "Ending",
    "Execution",
    "Tool",
    "ToolKind",
    "UnresponsiveToolError",
    "execute",
    "identify",
]
