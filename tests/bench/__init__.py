"""The benchmarks. tests/bench/run starts them."""
