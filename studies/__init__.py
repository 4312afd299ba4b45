"""The paper's experiments and the Lorenz-63 study. They use echokern's public interface only."""
