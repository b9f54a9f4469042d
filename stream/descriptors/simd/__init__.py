"""Holds the numba functions that use SIMD vectors to process many frames at once.

LLVM code and the raw vector operations of the module `lanes` are used only here. Other modules use
the array operations of the module `sheets`.
"""
