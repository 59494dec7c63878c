"""The functions and classes that `import nprim` exports. The simulation commands call these."""
