"""Holds the kernels that use SIMD vectors to process many frames at once.

LLVM code and the raw operations of `lanes` are used only here. Other modules use `sheets`.
"""
