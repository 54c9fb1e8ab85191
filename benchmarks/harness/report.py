"""The figures, as Markdown."""

_RATIOS = ("Work", "cloudmail", "Against", "Ratio")
_COSTS = ("Work", "Contender", "Median (least to most)", "CPU a mail", "Storage requests a mail", "Peak memory")
_FURTHER = ("Figure", "Store", "Result")


class Report:
    def __init__(self):
        self._tables = {_RATIOS: [], _COSTS: [], _FURTHER: []}
        self._notes = []

    def ratio(self, work, ours, theirs, ratio):
        self._tables[_RATIOS].append((work, ours, theirs, f"{ratio:.2f}×"))

    def requests(self, work, ours, theirs):
        self._tables[_RATIOS].append((work, f"{ours:.2f}", theirs, ""))

    def costs(self, work, contender, values, cpu, requests, memory):
        counted = f"{requests:.2f}" if requests else ""
        self._tables[_COSTS].append((work, contender, values, f"{number(cpu)} ms", counted, f"{memory:.0f} MB"))

    def send_costs(self, work, results):
        for name, runs in results.items():
            times = spread(runs, "send_time", " ms")
            self.costs(work, name, times, runs["send_cpu"], runs["send_requests"], runs["send_memory"])

    def drain_costs(self, work, results):
        for name, runs in results.items():
            rates = spread(runs, "rate", "/s")
            self.costs(work, name, rates, runs["drain_cpu"], runs["drain_requests"], runs["drain_memory"])

    def attachment_costs(self, work, results):
        for name, runs in results.items():
            self.costs(work, name, spread(runs, "time", " ms"), runs["cpu"], runs["requests"], runs["peak_memory"])

    def further(self, figure, store, result):
        self._tables[_FURTHER].append((figure, store, result))

    def note(self, text):
        if text not in self._notes:
            self._notes.append(text)

    def markdown(self):
        return "\n\n".join([*(_table(heads, rows) for heads, rows in self._tables.items() if rows), *self._notes])


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def spread(runs, figure, unit):
    values = runs.values[figure]
    return f"{number(runs[figure])}{unit} ({number(min(values))} to {number(max(values))})"


def _table(heads, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))
