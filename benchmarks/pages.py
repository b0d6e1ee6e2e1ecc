"""The campaign's pages with 100,000 trials against 1,000, in a database of over a million."""

from benchmarks.plumbing import MODES, Figure, in_django, site


def pages():
    """The campaign page, the grid and the comparison, on both databases."""
    for mode, database in zip(MODES, ("SQLite", "PostgreSQL"), strict=True):
        with site(mode) as evalhub:
            campaigns = in_django(evalhub, "benchmarks.inside:fill_with_a_million")
            views = in_django(evalhub, "benchmarks.inside:time_pages", campaigns)
        for page, by_shape in views.items():
            usual = by_shape.pop("125 × 8")
            times = [view.seconds / usual.seconds for view in by_shape.values()]
            queries = sorted({view.queries for view in (usual, *by_shape.values())})
            found = [f"{ratio:.1f}× as {shape}" for shape, ratio in zip(by_shape, times, strict=True)]
            counted = " or ".join(map(str, queries))
            yield Figure(
                f"{page}, {database}",
                f"{usual.seconds * 1000:.0f} ms, {', '.join(found)}; {counted} queries",
                "5× or less, the same queries",
                max(times) <= 5 and len(queries) == 1,
            )
