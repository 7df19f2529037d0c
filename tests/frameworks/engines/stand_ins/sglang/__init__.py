"""A server with SGLang's processes and function names, on gloo and the simulator."""
