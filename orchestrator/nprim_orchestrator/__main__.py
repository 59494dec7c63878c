"""`python -m nprim_orchestrator` is `nprim`, wherever the installer put that."""

from nprim_orchestrator.cli import main

if __name__ == "__main__":
    main()
