"""The frozen values that reports and the API expose. `codec` takes them to JSON and back."""

from profaudit.results.check import CheckResult, DiffResult
from profaudit.results.doctor import DoctorResult

Result = CheckResult | DiffResult | DoctorResult
"""What a report can show."""
