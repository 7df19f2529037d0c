"""The `vllm` command, which a kit that pip has not installed lacks."""

from vllm.entrypoints.cli.main import main

if __name__ == "__main__":
    main()
