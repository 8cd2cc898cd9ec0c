"""A report's rows as a CSV file that is safe to open in a spreadsheet."""

import csv
import dataclasses
import io
import re
from typing import Any

from steadyarm.core.formula_guard import escape_formulas, starts_with_formula
from steadyarm.core.text import make_printable
lazy from steadyarm.analysis.findings import SourceFinding
lazy from steadyarm.analysis.inspection_report import InspectionReport
lazy from steadyarm.auditing import AuditReport

_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|"
    "oct(ober)?|nov(ember)?|dec(ember)?"
)
# Spreadsheets convert these to a formula, number, date or boolean, even within quotes.
_AUTO_CONVERTED = re.compile(rf"[\W\d_]|(true|false)\s*$|({_MONTHS})\W*\d", re.IGNORECASE)


def format_csv(report: AuditReport) -> str:
    """A row for each policy and threat."""
    rows = [_flatten_row(report, dataclasses.asdict(row)) for row in report.rows]
    return _format_rows(list(rows[0]), rows)


def format_sources_csv(report: InspectionReport) -> str:
    """A row for each suspicious source."""
    header = [field.name for field in dataclasses.fields(SourceFinding)]
    return _format_rows(header, list(map(vars, report.sources)))


def escape_cell(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would convert."""
    line = make_printable(text)
    needs_prefix = _AUTO_CONVERTED.match(line) and not starts_with_formula(line)
    return f"'{escape_formulas(line)}" if needs_prefix else escape_formulas(line)


def _flatten_row(report: AuditReport, fields: dict[str, Any]) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name, value in fields.items():
        if name.endswith("_interval"):
            prefix = name.removesuffix("interval")
            cells[f"{prefix}low"], cells[f"{prefix}high"] = value
        else:
            cells[name] = value
        if name.endswith("target"):
            cells[f"{name}_name"] = None if value is None else report.arms.names[value]
    cells["recommended"] = fields["policy"] == report.recommended
    cells["best_for_threat"] = fields["policy"] in report.best_policies[fields["threat"]]
    return cells


def _format_rows(header: list[str], rows: list[dict[str, object]]) -> str:
    """Excel needs the byte order mark to detect UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(escape_cell(x) if isinstance(x, str) else x for x in row.values())
    return f"\N{BYTE ORDER MARK}{text.getvalue()}"
