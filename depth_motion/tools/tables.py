"""A sweep's table, as text, CSV and LaTeX. Each states how its rows were scored."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from depth_motion.evaluation.report import no_formula

Spread = dict[str, dict[str, float]]  # By metric, the "mean" and the "deviation" over seeds.

_LATEX = {
    **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}", "[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " ",
}  # fmt: skip


class Row(NamedTuple):
    """A variant, a baseline or a control."""

    name: str
    scores: Spread
    scoring: Mapping[str, Any]  # The split, the protocol and the like.


def as_text(rows: Sequence[Row], metric: str) -> str:
    """The last column is by how much the first row's `metric` is lower."""
    width, metrics = max(len(row.name) for row in rows), _metrics(rows)
    spans = {name: max(15, len(name) + 2) for name in metrics}
    lines = [*_statements(rows), " " * width + "".join(m.rjust(spans[m]) for m in metrics)]
    for name, scores, _ in rows:
        cells = (_cell(scores, m, "{mean:.3f}±{deviation:.3f}").rjust(spans[m]) for m in metrics)
        lines.append(name.ljust(width) + "".join(cells))
        if metric in scores:
            lead = 1 - rows[0].scores[metric]["mean"] / max(scores[metric]["mean"], 1e-12)
            lines[-1] += f"{lead:8.1%}"
    return "\n".join(lines)


def as_csv(rows: Sequence[Row], seeds: int) -> str:
    """A line for each row, in full precision. One seed has no deviation."""
    text, facts = io.StringIO(), list(dict.fromkeys(key for row in rows for key in row.scoring))
    columns = [(metric, part) for metric in _metrics(rows) for part in ("mean", "deviation")]
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["variant", *facts, "seeds", *map("_".join, columns)])
    for name, scores, scoring in rows:
        known = ((m in scores and (part == "mean" or seeds > 1), m, part) for m, part in columns)
        numbers = (scores[m][part] if is_known else "" for is_known, m, part in known)
        writer.writerow([*map(no_formula, [name, *map(scoring.get, facts)]), seeds, *numbers])
    return text.getvalue()


def as_latex(rows: Sequence[Row], seeds: int) -> str:
    """A table with its caption, to be input as it is. It needs the package booktabs."""
    metrics = _metrics(rows)
    form = r"${mean:.3f} \pm {deviation:.3f}$" if seeds > 1 else "${mean:.3f}$"
    spread = f"Mean and sample deviation over {seeds} seeds" if seeds > 1 else "One seed"
    cells = [[_escaped(row.name), *(_cell(row.scores, m, form) for m in metrics)] for row in rows]
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped('. '.join([spread, *_statements(rows)]))}.}}",
        rf"\begin{{tabular}}{{l{'r' * len(metrics)}}}",
        r"\toprule",
        " & ".join(map(_escaped, ["variant", *metrics])) + r" \\",
        r"\midrule",
        *(" & ".join(own) + r" \\" for own in cells),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _statements(rows: Sequence[Row]) -> list[str]:
    """One for each way in which rows were scored, with their names if there are several ways."""
    names: dict[str, list[str]] = {}
    for row in rows:
        facts = "; ".join(f"{key}: {value or 'none'}" for key, value in row.scoring.items())
        names.setdefault(facts, []).append(row.name)
    return [f"For {', '.join(own)}, " * (len(names) > 1) + facts for facts, own in names.items()]


def _metrics(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(metric for row in rows for metric in row.scores))


def _cell(scores: Spread, metric: str, form: str) -> str:
    return form.format(**scores[metric]) if metric in scores else "-"


def _escaped(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))
