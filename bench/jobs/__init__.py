"""One module for each area. Each defines `list_benchmarks() -> Iterator[Benchmark]`."""
