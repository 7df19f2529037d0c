"""A server with vLLM's processes and function names, on the simulator."""
