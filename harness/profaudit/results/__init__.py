"""The frozen values that reports and the API expose. `codec` takes them to JSON and back."""

from profaudit.results.check import CheckResult, DiffResult
from profaudit.results.doctor import DoctorResult
from profaudit.results.fit import FitResult
from profaudit.results.merge import MergeResult

Result = CheckResult | DiffResult | DoctorResult | FitResult | MergeResult
"""What a report can show."""
