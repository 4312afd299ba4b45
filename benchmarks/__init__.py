"""Benchmarks. They use echokern's public interface only."""
