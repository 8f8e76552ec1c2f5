"""GGUF, the format of llama.cpp. A file is little-endian or big-endian, as its header says."""
